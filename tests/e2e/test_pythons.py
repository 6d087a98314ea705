"""Python 3.9, whose jobs run the guest on a newer Python."""

import pytest

from support.project import module

pytestmark = pytest.mark.slow

_BACKEND = """
    from setuptools.build_meta import build_wheel

    def get_requires_for_build_wheel(config_settings=None):
        return ["six; python_version == '3.9'", "no-such-package; python_full_version >= '3.10'"]
"""
_TESTS = """
    import sys, unittest
    import sample

    class Case(unittest.TestCase):
        def test_version(self):
            self.assertEqual((sample.answer(), sys.version_info.minor), (9, 9))
"""
# In a cross build, the import starts the interpreter again under the emulator.
_IMPORT = "cc -shared -fPIC $(python3-config --includes) native.c -o /tmp/_native.so && cd /tmp && python -c '{}' word"


@pytest.mark.parametrize("config", ["release", "cross-compile"])
def test_the_backend_the_hooks_and_the_tests_get_python_3_9(project, config):
    project.pyproject["build-system"] |= {"build-backend": "backend", "backend-path": ["."]}
    project.write("backend.py", _BACKEND)
    project.write("native.c", module("PY_MINOR_VERSION"))
    project.write("tests/test_it.py", _TESTS)
    project.setup(before="import six")
    project.settings(
        before_build=_IMPORT.format('import _native, sys; assert (_native.answer(), sys.argv[1]) == (9, "word")'),
        test_requires=["pytest"] if config == "release" else [],
        test_command=f"python -m {'pytest' if config == 'release' else 'unittest discover'} {{project}}/tests",
    )
    built = project.build("--python", "3.9", "--config", config)
    assert "-cp39-cp39-" in built.wheel.name
    assert built.job["checks"][0]["tests"] == {"glibc": "2.17", "passed": 1}
    assert "Error" not in built.log
