"""Which files of the project the tests must not import in place of the wheel."""

import io
import zipfile

import pytest

from truewheel.guest.shadows import find_shadows, remove_metadata

SUFFIX = ".cpython-312-x86_64-linux-gnu.so"
PACKAGE = {"pkg/__init__.py": "", "pkg/util.py": "", f"pkg/_core{SUFFIX}": ""}


@pytest.fixture
def removed(write):
    def removed(source, shipped, folder="project"):
        project = write(source, folder)
        with zipfile.ZipFile(io.BytesIO(), "w") as wheel:
            for name, content in {**shipped, "my_pkg-1.0.dist-info/METADATA": ""}.items():
                wheel.writestr(name, content)
            remove_metadata(project, wheel)
            hidden = set(find_shadows(project, wheel))
        return {name for name in source if project / name in hidden or not (project / name).exists()}

    return removed


@pytest.mark.parametrize("within", ["", "src/", "bindings/python/"])
def test_modules_go_while_data_and_tests_stay(removed, within):
    modules = {f"{within}pkg/{name}": "" for name in ("__init__.py", "not_shipped.py", "sub/testing.py", "old.so")}
    others = ("data.csv", "tests/__init__.py", "tests/helper.py", "conftest.py", "test_a.py", "a_test.py")
    kept = {f"{within}pkg/{name}": "" for name in others} | {"setup.py": "", "tests/util.py": ""}
    assert removed(modules | kept, PACKAGE) == set(modules)


def test_a_namesake_among_the_tests_stays(removed):
    source = {"tests/pkg/__init__.py": "", "tests/pkg/helper.py": "", "docs/pkg/example.py": ""}
    assert removed(source, PACKAGE) == set()


def test_only_folders_within_the_project_count_as_tests(removed):
    source = {"pkg/__init__.py": "", "pkg/not_shipped.py": ""}
    assert removed(source, PACKAGE, "tests/project") == set(source)


def test_a_package_that_the_wheel_holds_only_in_compiled_form_goes(removed):
    source = {"pkg/__init__.py": "", "pkg/fast.py": ""}
    assert removed(source, {f"pkg/__init__{SUFFIX}": "", f"pkg/fast{SUFFIX}": ""}) == set(source)


def test_a_package_in_the_wheels_data_folder_goes(removed):
    assert removed({"pkg/__init__.py": ""}, {"my_pkg-1.0.data/purelib/pkg/__init__.py": ""}) == {"pkg/__init__.py"}


def test_a_lone_module_goes_but_not_its_namesakes(removed):
    source = {"lone.py": "before the build", "src/lone.py": "shipped", "examples/lone.py": "another"}
    assert removed(source, {"lone.py": "shipped"}) == {"lone.py", "src/lone.py"}


def test_the_source_of_a_compiled_lone_module_goes(removed):
    source = {"fast.py": "", "src/fast.py": "", "fast.c": "", "examples/fast.py": "a script"}
    assert removed(source, {f"fast{SUFFIX}": "code"}) == {"fast.py", "src/fast.py"}


def test_the_projects_own_metadata_goes_but_not_a_tests_sample(removed):
    source = {"src/My.Pkg.egg-info/PKG-INFO": "", "tests/data/sample.egg-info/PKG-INFO": ""}
    assert removed(source, PACKAGE) == {"src/My.Pkg.egg-info/PKG-INFO"}
