"""The gates that judge what a real backend makes. The others are tested with the fakes."""

import json
import re

import pytest

from support.command import truewheel
from support.marks import slow
from support.project import module

_OWN_LIBRARY = [
    "gcc -shared -fPIC other.c -Wl,-soname,libother.so.1 -o /usr/local/lib/libother.so.1",
    "ln -s libother.so.1 /usr/local/lib/libother.so",
]


def _tripped(project, *flags):
    made = project.release(*flags)
    made.refusal(1)
    assert not project.out.exists()
    return made.output


@pytest.mark.slow
def test_metadata_licence_and_size_are_told_together(project):
    project.write("README.rst", "A title\n==\n\n`a link that never ends <x")
    project.pyproject["project"]["readme"] = "README.rst"
    project.save()
    project.write("sample/license_key.txt", "")
    project.write("MANIFEST.in", "include sample/*.txt")
    project.write("release/policy.toml", 'max-size = "2.5 kB"')
    project.commit("v2.0")
    output = _tripped(project)
    assert "fails the gates metadata, license, size" in output
    assert "syntax errors in markup" in output
    assert "it holds no licence file" in output
    assert "above the ceiling of 2,500" in output


@pytest.mark.slow
def test_a_wheel_with_another_version_than_its_sdist(project):
    project.pyproject["project"] = {"name": "sample", "dynamic": ["version"]}
    project.save()
    project.setup(before="import os", more="version='2.0' if os.path.exists('.git') else '0.0'")
    project.make_releasable()
    assert "has another name or version" in _tripped(project)


@pytest.mark.slow
def test_an_sdist_that_is_not_the_commit_fails_unless_waived_and_what_builds_left_is_no_change(project):
    project.write("sample/extra.py", "")
    project.write('sample/a,"b".txt', "")
    project.write("MANIFEST.in", "exclude sample/extra.py")
    project.setup(more="package_data={'sample': ['*.txt']}")
    project.settings(include_ignored=["made.h"])
    project.write("release/policy.toml", 'waive = ["sources"]')
    project.make_releasable()
    for name in ("killed/.reports/logs/job.log", "wheels/old.whl", ".0123456789ab.partial/SHA256SUMS"):
        project.write(name, "")
    assert (made := project.release()).status == 0, made.output
    findings = json.loads((project.out / "manifest.json").read_bytes())["findings"]
    lacking, added = (json.dumps(it) for it in findings if it["check"] == "sources")
    assert "the wheel lacks sample/extra.py" in lacking
    assert '"severity": "waived"' in lacking
    assert "made.h" in added
    assert 'sample/a,"b".txt' in made.members
    assert truewheel("verify", project.out).status == 0


@pytest.mark.slow
def test_a_vendored_library_needs_its_licence(project):
    project.write("other.c", "int other(void) { return 7; }")
    project.write("MANIFEST.in", "include other.c")
    project.write("native.c", module("other()", prelude="int other(void);"))
    project.setup("libraries=['other']")
    project.settings(before_build=_OWN_LIBRARY)
    project.make_releasable(tag=None)
    assert re.search(r"it holds libother \(sample\.libs/libother-\w+\.so\.1\), and no licence", _tripped(project))
    project.write("LICENSE.libother", "Its terms.")
    project.commit()
    assert project.release().evaluate() == 7


@pytest.mark.parametrize("configs", ["release", *slow("cross-compile")])
def test_a_build_that_records_the_year_is_caught_by_member_and_by_section_or_text(project, configs):
    project.write("native.c", module(text="STAMP"))
    stamp = """
        import sys, threading, time
        threading.Event().wait(0.01)
        year = time.strftime("%Y")
        if "bdist_wheel" in sys.argv:
            open("sample/stamp.py", "w").write(f"# A comment.\\nYEAR = {year}\\n")
    """
    project.setup("""define_macros=[("STAMP", f'"built in {year}"')]""", before=stamp)
    project.make_releasable()
    output = _tripped(project, "--config", configs)
    assert "fails the gate reproducible" in output
    assert re.search(r"sample/stamp\.py: line 2: 'YEAR = 20\d\d', then 'YEAR = 20\d\d'", output)
    assert re.search(r"sample/_native\S+\.so: the section \.rodata, byte \d+: 'built in 20\d\d', then", output)
    assert "RECORD" not in output


@pytest.mark.slow
def test_an_sdist_that_differs_each_time(project):
    project.write("MANIFEST.in", "include noise.txt")
    project.setup(before="import os\nopen('noise.txt', 'w').write(os.urandom(8).hex())")
    project.make_releasable()
    assert "sample-2.0/noise.txt: line 1: " in _tripped(project)
