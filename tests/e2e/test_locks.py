"""truewheel.lock, remembered resolutions, and working offline."""

import os
import re
import socket
import tomllib

import pytest

from support.command import PYTHON
from support.index import Index


@pytest.fixture
def index(tmp_path):
    return Index(tmp_path / "index")


@pytest.fixture
def helper(project, index):
    """The name of a build requirement that no store has seen. The wheel records its version."""
    name = f"truewheel_test_{os.urandom(6).hex()}"
    index.wheel(name, "1.0")
    project.pyproject["build-system"]["requires"].append(name)
    project.save()
    project.setup(before=f"import {name}\nopen('sample/used.py', 'w').write({name}.VERSION)")
    return name


@pytest.fixture
def no_network():
    """Variables that send every download to a port of this machine where nothing listens."""
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"http://127.0.0.1:{closed.getsockname()[1]}"
        yield dict.fromkeys(("PIP_PROXY", "https_proxy"), address)


def _used(built):
    return built.members["sample/used.py"].decode()


@pytest.mark.slow
def test_the_newest_version_is_built_from_its_sdist(project, index, helper):
    setup = f"import setuptools; setuptools.setup(name='{helper}', version='2.0', py_modules=['{helper}'])"
    index.sdist(helper, "2.0", {"setup.py": setup, f"{helper}.py": "VERSION = '2.0'"})
    assert _used(project.build(env=index.variables)) == "2.0"


def test_a_lock_pins_everything_by_hash_and_holds_no_address(project, index, helper):
    project.settings(system_packages=["yaml"], test_requires=["six"], test_command="python -c 'import six'")
    text = project.lock(env=index.variables).read_text()
    lock = tomllib.loads(text)
    files = [file for resolution in lock["resolutions"] for file in resolution["files"]]
    assert {file["name"] for file in files} == {"setuptools", "six", helper.replace("_", "-")}
    assert {"gcc", f"python-{PYTHON}", "sysroot-2.17", "frontend"} <= {part["name"] for part in lock["toolchains"]}
    assert any(pin["file"].startswith("yaml-") for pin in lock["packages"][0]["packages"])
    assert text.count("sha256 = ") == text.count("file = ")
    assert "://" not in text
    assert str(index.folder) not in text

    index.wheel(helper, "1.1")
    assert _used(project.build("--locked", "--refresh", env=index.variables)) == "1.0"


def test_a_python_file_with_another_hash_is_refused(project, index, helper):
    lock = project.lock(env=index.variables)
    lock.write_text(re.sub(rf'({helper}-1.0[^\n]*?"\W+sha256 = ")\w+', r"\g<1>" + "0" * 64, lock.read_text()))
    refusal = project.build("--locked", env=index.variables).refusal(2)
    assert f"{helper}-1.0-py3-none-any.whl does not have the SHA-256" in refusal


@pytest.mark.slow
def test_a_conda_package_with_another_hash_is_refused(project):
    project.settings(header_packages=["dlpack"])
    lock = project.lock()
    lock.write_text(re.sub(r'(file = "dlpack-[^\n]*?"\W+sha256 = ")\w+', r"\g<1>" + "0" * 64, lock.read_text()))
    assert re.search(r"dlpack-\S+ does not have the SHA-256", project.build("--locked").refusal(2))


def test_offline_works_after_one_build_and_says_so_before(project, index, helper, no_network):
    project.settings(test_requires=["six"], test_command="python -c 'import six'", header_packages=["dlpack"])
    assert "without --offline" in project.build("--offline", env=no_network).refusal(3)
    expected = project.build(env=index.variables).wheel.read_bytes()
    assert project.build("--offline", env=index.variables | no_network).wheel.read_bytes() == expected


def test_a_requirement_with_only_an_sdist_is_built_in_the_sandbox(project, index):
    name = f"truewheel_test_{os.urandom(6).hex()}"
    setup = f"""
import socket, setuptools
open("{name}.py", "w").write(f"BUILT_ON = {{socket.gethostname()!r}}")
setuptools.setup(name="{name}", version="1.0", py_modules=["{name}"], install_requires=["six"])
"""
    index.sdist(name, "1.0", {"setup.py": setup})
    project.settings(build_requires=[name])
    project.setup(before=f"import six, {name}\nopen('sample/used.py', 'w').write({name}.BUILT_ON)")
    assert _used(project.build(env=index.variables)) == "truewheel"


@pytest.mark.slow
def test_an_upgrade_moves_only_what_it_names_and_what_that_needs(project, index):
    def pinned():
        return set(re.findall(r'file = "((?:dlpack|nlohmann_json|tw_\w+)-[\d.]+)-', path.read_text()))

    names = ("tw_base", "tw_top", "tw_other")
    for name in names:
        index.wheel(name, "1.0")
    project.settings(
        header_packages=["dlpack=0.8", "nlohmann_json=3.11.2"], before_build=f"pip install {' '.join(names)}"
    )
    path = project.lock(env=index.variables)
    before = pinned()
    for name in names:
        index.wheel(name, "2.0", requires=["tw-base>=2"] if name == "tw_top" else [])
    project.lock("--check", env=index.variables)
    project.settings(header_packages=["dlpack", "nlohmann_json"])
    project.lock("--upgrade-package", "dlpack", "--upgrade-package", "tw-top", env=index.variables)
    assert before & pinned() == {"nlohmann_json-3.11.2", "tw_other-1.0"}
    assert len(before) == len(pinned()) == 5
