"""Running the real command, and reading what it leaves."""

import json
import os
import subprocess
import sys
import tempfile
import zipfile
from dataclasses import dataclass
from pathlib import Path

TOP = Path(__file__).parents[2]
TRUEWHEEL = (sys.executable, "-m", "truewheel")
# The default of every build, so that the host can import its wheels.
PYTHON = f"3.{sys.version_info.minor}"
OTHER_PYTHON = "3.13" if PYTHON == "3.12" else "3.12"


def abi(python):
    return f"cp{python.replace('.', '')}"


@dataclass
class Outcome:
    status: int
    output: str
    out: Path | None = None

    @property
    def wheels(self):
        return sorted(wheel for wheel in self.out.rglob("*.whl") if "superseded" not in wheel.parts)

    @property
    def wheel(self):
        assert self.status == 0, self.output
        (wheel,) = self.wheels
        return wheel

    @property
    def members(self):
        with zipfile.ZipFile(self.wheel) as archive:
            return {name: archive.read(name) for name in archive.namelist()}

    @property
    def binary(self):
        (content,) = (content for name, content in self.members.items() if name.endswith(".so"))
        return content

    @property
    def run(self):
        return json.loads((self.out / ".reports/run.json").read_bytes())

    @property
    def job(self):
        (job,) = self.run["jobs"]
        return job

    @property
    def outcomes(self):
        return {job["name"]: job["outcome"] for job in self.run["jobs"]}

    @property
    def log(self):
        return Path(self.job["log"]).read_text(errors="replace")

    def evaluate(self, expression="sample.answer()"):
        """On the host, against the wheel alone."""
        with tempfile.TemporaryDirectory() as folder, zipfile.ZipFile(self.wheel) as archive:
            archive.extractall(folder)
            code = f"import json, sample; print(json.dumps({expression}))"
            return json.loads(subprocess.check_output([sys.executable, "-c", code], cwd=folder))

    def refusal(self, status=1):
        """What a run that must have failed cleanly says of it."""
        assert self.status == status, self.output
        assert "Traceback" not in self.output
        assert self.out is None or not self.wheels
        return self.output[self.output.index("error: ") :]


def truewheel(*args, cwd=None, env=None, out=None):
    done = subprocess.run(
        [*TRUEWHEEL, *map(str, args)],
        cwd=cwd,
        env=os.environ | {name: str(value) for name, value in (env or {}).items()},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
    return Outcome(done.returncode, done.stdout, out)
