"""Reading an exported GitHub workflow as the service would, and running its jobs on this machine."""

import fnmatch
import glob
import graphlib
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

_EXPRESSION = re.compile(r"\$\{\{((?:'[^']*'|[^'])*?)\}\}")
_TOKEN = re.compile(r"'(?:[^']|'')*'|&&|\|\||!=|!|[A-Za-z_][\w.-]*\(?")
_OPERATORS = {"&&": " and ", "||": " or ", "!": " not ", "!=": "!=", "startsWith(": "str.startswith("}


def evaluate(text, context):
    """`context` has whole names, such as "github.ref_type". Nothing has failed or been cancelled."""

    def python(token):
        if token[0].startswith("'"):
            return repr(token[0][1:-1].replace("''", "'"))
        return _OPERATORS.get(token[0]) or ("bool(" if token[0].endswith("(") else repr(context.get(token[0], "")))

    def value(expression):
        return eval(_TOKEN.sub(python, expression[1]).strip())

    if not isinstance(text, str):
        return text
    if (whole := _EXPRESSION.match(text)) and whole.end() == len(text):
        return value(whole)
    return _EXPRESSION.sub(lambda expression: str(value(expression)), text)


def instances(job):
    """The context of each job that a strategy makes."""
    rows = job.get("strategy", {}).get("matrix", {}).get("include", [{}])
    return [{f"matrix.{key}": value for key, value in row.items()} for row in rows]


def by_name(workflow):
    return {evaluate(job["name"], it): (job, it) for job in workflow["jobs"].values() for it in instances(job)}


def variables(context, *holders):
    return {name: str(evaluate(it, context)) for holder in holders for name, it in holder.get("env", {}).items()}


def matches(glob, ref):
    """By GitHub's rules for filters."""
    parts = re.findall(r"\\.|\[[^\]]*\]|\*\*|.", glob)
    meanings = {"**": ".*", "*": "[^/]*", "?": "?", "+": "+"}
    pattern = "".join(meanings.get(it) or (it if it[0] == "[" else re.escape(it[-1])) for it in parts)
    return bool(re.fullmatch(pattern, ref))


class Runner:
    """Each job gets new folders, so only artifacts pass between them. Nothing is installed, signed or cached."""

    def __init__(self, repository, folder):
        self.repository, self.folder = repository, folder
        self.artifacts, self.signed, self.ran = folder / "artifacts", [], []
        self.artifacts.mkdir(parents=True)

    def run(self, workflow, context, env_of):
        """`env_of` gives the variables that the machine of a job has, by that job's id."""
        jobs, context, skipped = workflow["jobs"], dict(context), set()
        for id_ in graphlib.TopologicalSorter({id_: it.get("needs", []) for id_, it in jobs.items()}).static_order():
            job = jobs[id_]
            if skipped.intersection(job.get("needs", [])) or not evaluate(job.get("if", True), context):
                skipped.add(id_)
                continue
            for instance in instances(job):
                own = self._job(workflow, job, context | instance, env_of(id_))
                context |= {
                    f"needs.{id_}.outputs.{key}": evaluate(it, own) for key, it in job.get("outputs", {}).items()
                }
            context[f"needs.{id_}.result"] = "success"

    def _job(self, workflow, job, context, env):
        home = self.folder / str(len(self.ran))
        self.ran.append(evaluate(job["name"], context))
        for folder in (workspace := home / "workspace", temp := home / "temp"):
            folder.mkdir(parents=True)
        context["runner.temp"] = str(temp)
        files = {"GITHUB_OUTPUT": str(home / "output"), "GITHUB_STEP_SUMMARY": str(self.folder / "summary.md")}
        env = os.environ | files | env
        env["PATH"] = f"{os.path.dirname(sys.executable)}:{env['PATH']}"
        for step in job["steps"]:
            if not evaluate(step.get("if", True), context) or step.get("run", "").startswith("python -m pip install"):
                continue
            if "uses" in step:
                inputs = {key: evaluate(it, context) for key, it in step["with"].items()}
                self._action(re.match(r"actions/([\w-]+)@", step["uses"])[1], inputs, workspace)
                continue
            (output := home / "output").write_text("")
            done = subprocess.run(
                ["bash", "--noprofile", "--norc", "-eo", "pipefail", "-c", evaluate(step["run"], context)],
                cwd=workspace / evaluate(step.get("working-directory", "."), context),
                env=env | variables(context, workflow, job, step),
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                text=True,
            )
            assert done.returncode == 0, f"{self.ran[-1]}: {step['name']}\n{done.stdout}"
            pairs = (line.partition("=") for line in output.read_text().splitlines())
            context |= {f"steps.{step.get('id')}.outputs.{key}": value for key, _, value in pairs}
        return context

    def _action(self, name, inputs, workspace):
        path = workspace / inputs.get("path", ".")
        if name == "checkout":
            subprocess.run(["git", "clone", "-q", self.repository, workspace], check=True)
        elif name == "upload-artifact":
            assert not (self.artifacts / inputs["name"]).exists()
            assert _copy(path, self.artifacts / inputs["name"]) or inputs["if-no-files-found"] == "ignore"
        elif name == "download-artifact":
            found = fnmatch.filter(os.listdir(self.artifacts), inputs.get("name") or inputs["pattern"])
            assert found
            for it in found:
                _copy(self.artifacts / it, path if len(found) == 1 or inputs.get("merge-multiple") else path / it)
        elif name == "attest":
            self.signed += [Path(it).name for line in inputs["subject-path"].splitlines() for it in glob.glob(line)]
        else:
            assert name in ("setup-python", "cache")


def _copy(folder, to):
    """As an artifact does, which keeps no modes, times, links or empty folders."""
    files = [path for path in folder.rglob("*") if path.is_file()]
    for file in files:
        (copy := to / file.relative_to(folder)).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(file, copy)
    return files
