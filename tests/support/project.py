"""Small projects to build."""

import json
import os
import shutil
import subprocess
import textwrap
from dataclasses import replace
from functools import partial

import tomli_w

from support import machine
from support.command import PYTHON, TOP, truewheel
from truewheel.fetch.pins import Pins
from truewheel.fetch.pypi import Need
from truewheel.observer import Observer
from truewheel.plan.jobs import plan_jobs
from truewheel.source.project import open_project
from truewheel.store.disk import Store

_MODULE = """\
#include <Python.h>
{prelude}
static PyObject *answer(PyObject *self, PyObject *unused) {{ return {value}; }}
static PyMethodDef methods[] = {{{{"answer", answer, METH_NOARGS, NULL}}, {{NULL, NULL, 0, NULL}}}};
static struct PyModuleDef module = {{PyModuleDef_HEAD_INIT, "{name}", NULL, 0, methods}};
PyMODINIT_FUNC PyInit_{name}(void) {{ return PyModuleDef_Init(&module); }}
"""
GIT_VARIABLES = {
    "GIT_CONFIG_GLOBAL": os.devnull,
    "GIT_CONFIG_NOSYSTEM": "1",
    **{f"GIT_{role}_NAME": "tests" for role in ("AUTHOR", "COMMITTER")},
    **{f"GIT_{role}_EMAIL": "tests@localhost" for role in ("AUTHOR", "COMMITTER")},
}


def module(number="7", *, text=None, prelude="", name="_native"):
    """C or C++ whose `answer()` returns the value of an expression."""
    value = f"PyUnicode_FromString({text})" if text else f"PyLong_FromLong({number})"
    return _MODULE.format(name=name, prelude=textwrap.dedent(prelude), value=value)


class Project:
    def __init__(self, folder, out):
        self.folder, self.out = folder, out
        self.pyproject = {
            "build-system": {"requires": ["setuptools"], "build-backend": "setuptools.build_meta"},
            "project": {"name": "sample", "version": "2.0"},
        }
        self.write("sample/__init__.py", "from ._native import answer\n")
        self.write("native.c", module())
        self.setup()
        self.save()

    @property
    def sandbox(self):
        return machine.quickest_sandbox()

    def truewheel(self, *args, **options):
        return truewheel(*args, **options)

    def borrow_resolution(self, store=None):
        """Each new folder would resolve setuptools afresh, which is a third of the cost of its first build."""
        (job,) = plan_jobs(open_project(self.folder, self.out), (), ())
        pins = partial(Pins, lock=None, locked=False, offline=False, refresh=False)
        shared = pins(Store(Observer())).for_one_job(replace(job, identity="the tests' sample"))
        shared.requirements(job.build_needs, partial(shared.pypi.resolve, Need(job.build_needs, f"{PYTHON}.99", None)))
        pins(Store(Observer(), store)).for_one_job(job).remember(shared.asked)

    def write(self, name, text):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(text), encoding="utf-8")
        return path

    def setup(self, extension="", *, sources=("native.c",), before="", more_modules="", more=""):
        """Write setup.py. `extension` and `more` are further arguments of Extension() and setup()."""
        modules = f"[Extension('sample._native', {list(sources)}, {extension}), {more_modules}]"
        call = f"setup(packages=['sample'], ext_modules={modules}, {more})"
        self.write("setup.py", f"from setuptools import Extension, setup\n{textwrap.dedent(before)}\n{call}\n")

    def settings(self, tool="truewheel", /, **values):
        table = self.pyproject.setdefault("tool", {}).setdefault(tool, {})
        table |= {name.replace("_", "-").replace("x86-64", "x86_64"): value for name, value in values.items()}
        self.save()

    def save(self):
        self.write("pyproject.toml", tomli_w.dumps(self.pyproject))

    def replace_with(self, name):
        """Become a copy of a folder of tests/projects."""
        shutil.rmtree(self.folder)
        shutil.copytree(TOP / "tests/projects" / name, self.folder)

    def git(self, *args):
        return subprocess.check_output(["git", *args], cwd=self.folder, env=os.environ | GIT_VARIABLES, text=True)

    def commit(self, tag=None):
        self.git("init", "-q")
        self.git("add", "-A")
        self.git("commit", "-q", "-m", "Change")
        if tag:
            self.git("tag", tag)

    def commit_generated_header(self):
        """The answer is in value.h, which make makes from value.txt."""
        self.write("Makefile", "value.h: value.txt\n\tsed 's/^/#define VALUE /' $< > $@\n")
        self.write("MANIFEST.in", "include Makefile value.*\n")
        self.write("native.c", module("VALUE", prelude='#include "value.h"'))
        self.write("value.txt", "1\n")
        self.write("value.h", "#define VALUE 1\n")
        self.settings(before_build="make")
        self.commit()

    def make_releasable(self, tag="v2.0"):
        self.write("LICENSE", "Do as you please.\n")
        self.commit(tag)

    def release(self, *flags, source=None, env=None):
        shutil.rmtree(self.out, ignore_errors=True)
        where = ["--out", self.out, "--sandbox", self.sandbox]
        pythons = [] if "--matrix" in flags else ["--python", PYTHON]
        arguments = ["release", source or self.folder, *where, *pythons, *flags]
        return self.truewheel(*arguments, env=env, out=self.out, cwd=self.folder.parent)

    def released_dependencies(self):
        """The digests that the release's provenance gives, by name."""
        statement = json.loads(next(self.out.rglob("*provenance*")).read_text())
        return {it["name"]: it["digest"] for it in statement["predicate"]["buildDefinition"]["resolvedDependencies"]}

    def lock(self, *flags, env=None):
        locked = self.truewheel("lock", self.folder, "--python", PYTHON, "--sandbox", self.sandbox, *flags, env=env)
        assert locked.status == 0, locked.output
        return self.folder / "truewheel.lock"

    def ci(self, *args, sandbox=None):
        flags = ["--sandbox", sandbox or self.sandbox]
        return self.truewheel("ci", *args, *flags, cwd=self.folder, out=self.folder / "wheelhouse")

    def test(self, *words, sandbox=None):
        return self.truewheel("test", "--sandbox", sandbox or self.sandbox, *words, cwd=self.folder)

    def arguments(self, *flags, sandbox=None, cache=False, source=None):
        sandbox = sandbox or self.sandbox
        return ["build", source or self.folder, "--out", self.out, "--sandbox", sandbox, *flags] + ["--no-cache"] * (
            not cache
        )

    def build(self, *flags, env=None, **options):
        shutil.rmtree(self.out, ignore_errors=True)
        return self.truewheel(*self.arguments(*flags, **options), env=env, out=self.out, cwd=self.folder.parent)
