"""Every kind of backend, and every Python."""

import shutil
import tarfile

import pytest

from support.command import OTHER_PYTHON, PYTHON, abi
from support.marks import quick_in_docker, slow
from support.project import module
from truewheel.pythons import PYTHONS


@quick_in_docker
def test_a_plain_project_gives_a_wheel_a_table_and_reports(project, sandbox):
    project.settings(test_command="python -c 'import sample; assert sample.answer() == 7'")
    built = project.build(sandbox=sandbox)

    tag = f"{abi(PYTHON)}-{abi(PYTHON)}"
    assert built.wheel == project.out / f"sample-2.0-{tag}-manylinux2014_x86_64.manylinux_2_17_x86_64.whl"
    assert built.evaluate() == 7
    assert built.job["name"] == f"{abi(PYTHON)}-x86_64-release"
    assert built.job["checks"][0]["tests"] == {"glibc": "2.17"}
    for shown in (f"{tag}-manylinux_2_17_x86_64", built.job["wheel"]["sha256"][:12], str(project.out / ".reports")):
        assert shown in built.output
    assert sorted(path.name for path in project.folder.iterdir()) == [
        "native.c",
        "pyproject.toml",
        "sample",
        "setup.py",
    ]


@pytest.mark.parametrize("name", ["cmake", "meson", *slow("cython")])
def test_other_backends(project, name):
    project.replace_with(name)
    built = project.build()
    assert built.evaluate() == ("x86_64 x86_64 0.2" if name == "meson" else 7)
    assert any("libyaml" in member for member in built.members) == (name == "meson")


@pytest.mark.slow
def test_every_python(project):
    project.write("native.c", module("PY_MINOR_VERSION"))
    # test_pythons.py builds for that one.
    project.settings(skip="cp39-*")
    project.settings(test_command="python -c 'import sample, sys; assert sample.answer() == sys.version_info.minor'")
    built = project.build("--python", "all")
    assert built.status == 0, built.output
    assert sorted(wheel.name.split("-")[3] for wheel in built.wheels) == sorted(python.abi for python in PYTHONS[1:])


@pytest.mark.slow
def test_an_sdist_gives_the_bytes_of_its_folder(project, tmp_path):
    expected = project.build().wheel.read_bytes()
    for form in ("gztar", "zip"):
        sdist = shutil.make_archive(tmp_path / "sample-2.0", form, tmp_path, "sample")
        assert tarfile.is_tarfile(sdist) == (form == "gztar")
        assert project.build(source=sdist).wheel.read_bytes() == expected


@pytest.mark.slow
def test_setup_py_alone_may_import_its_neighbours(project):
    (project.folder / "pyproject.toml").unlink()
    project.write("about.py", "VERSION = '3.1'")
    project.setup(before="import about", more="name='sample', version=about.VERSION")
    assert project.build().wheel.name.startswith("sample-3.1-")


def test_a_backend_gets_what_it_asks_for_and_its_config_settings(project):
    project.pyproject["build-system"] |= {"build-backend": "backend", "backend-path": ["tools"]}
    project.settings(config_settings={"word": "two words"})
    project.write(
        "tools/backend.py",
        """
        from setuptools import build_meta

        def get_requires_for_build_wheel(config_settings=None):
            return ["six"]

        def build_wheel(folder, config_settings=None, metadata_directory=None):
            import six
            open("sample/made.py", "w").write(f"{six.__name__} {config_settings['word']}")
            return build_meta.build_wheel(folder)
        """,
    )
    assert project.build().members["sample/made.py"] == b"six two words"


def test_an_abi3_wheel_is_built_once_and_tested_on_each_python(project):
    project.setup("py_limited_api=True", more="options={'bdist_wheel': {'py_limited_api': 'cp310'}}")
    project.write("native.c", "#define Py_LIMITED_API 0x030a0000\n" + module("PY_MINOR_VERSION"))
    oldest, newest = sorted([PYTHON, OTHER_PYTHON])
    project.settings(test_command=f"python -c 'import sample; assert sample.answer() == {oldest[2:]}'")
    built = project.build("--python", f"{newest},{oldest}")
    assert "-cp310-abi3-" in built.wheel.name
    assert [(check["python"], check["ok"]) for check in built.job["checks"]] == [(oldest, True), (newest, True)]


@pytest.mark.slow
def test_the_version_comes_from_git_in_every_job(project):
    project.pyproject["build-system"]["requires"].append("setuptools-scm")
    project.pyproject["project"] = {"name": "sample", "dynamic": ["version"]}
    project.pyproject["tool"] = {"setuptools_scm": {}}
    project.save()
    # Each build rewrites a tracked file, once it knows its version.
    project.setup(before="import atexit, sys\nif 'bdist_wheel' in sys.argv: atexit.register(open, 'native.c', 'w')")
    project.commit("v4.5")
    built = project.build("--python", f"{PYTHON},{OTHER_PYTHON}", "--jobs", "1")
    assert [wheel.name.split("-")[1] for wheel in built.wheels] == ["4.5", "4.5"], built.output
    assert project.git("status", "--porcelain") == ""
