"""Python 3.9, whose jobs run the guest on a newer Python, and the abi3t wheels of 3.15."""

import json
import zipfile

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
_EXPORTED = """
    #include <Python.h>
    static PyObject *answer(PyObject *self, PyObject *unused) { return PyLong_FromLong(7); }
    static PyMethodDef methods[] = {{"answer", answer, METH_NOARGS, NULL}, {NULL, NULL, 0, NULL}};
    PyABIInfo_VAR(abi);
    static PySlot slots[] = {
      PySlot_STATIC_DATA(Py_mod_methods, methods), PySlot_STATIC_DATA(Py_mod_abi, &abi), PySlot_END};
    PyMODEXPORT_FUNC PyModExport__native(void) { return slots; }
"""
# setuptools knows neither the tag nor the suffix.
_COMMANDS = """
    from setuptools.command.bdist_wheel import bdist_wheel
    from setuptools.command.build_ext import build_ext

    class Wheel(bdist_wheel):
        def get_tag(self):
            return "cp315", "abi3.abi3t", super().get_tag()[2]

    class Modules(build_ext):
        def get_ext_filename(self, name):
            return name.replace(".", "/") + ".abi3t.so"
"""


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


def _make_abi3t(project, macro):
    project.write("native.c", _EXPORTED)
    commands = "cmdclass={'bdist_wheel': Wheel, 'build_ext': Modules}"
    project.setup(f"define_macros=[('{macro}', '0x030f0000')]", before=_COMMANDS, more=commands)
    project.settings(python="3.15", test_command="python -c 'import sample; assert sample.answer() == 7'")


def test_an_abi3t_wheel_is_released_and_held_to_its_tag(project, tmp_path):
    _make_abi3t(project, "Py_TARGET_ABI3T")
    project.make_releasable()
    made = project.truewheel(
        "release", project.folder, "--out", project.out, "--sandbox", project.sandbox, out=project.out
    )
    assert "-cp315-abi3.abi3t-manylinux" in made.wheel.name
    verified = project.truewheel("verify", made.wheel.parent)
    assert verified.status == 0, verified.output

    def findings(tag, suffix, content=made.binary):
        with zipfile.ZipFile(wheel := tmp_path / f"sample-2.0-{tag}-manylinux_2_17_x86_64.whl", "w") as archive:
            archive.writestr(f"sample/_native{suffix}", content)
        (report,) = json.loads(project.truewheel("audit", "--json", wheel).output)["wheels"]
        return [finding["message"] for finding in report["findings"]]

    assert findings("cp315-abi3t", ".abi3t-x86_64-linux-gnu.so") == []
    (name,) = findings("cp315-abi3.abi3t", ".abi3.so")
    assert "a file of this name" in name
    older = made.binary.replace(b"PyModExport__native", b"PyInit__native".ljust(19, b"\0"))
    hook, symbol = findings("cp315-abi3t", ".so", older.replace(b"PyLong_FromLong", b"PyLong_Secret\0\0"))
    assert "lacks PyModExport__native" in hook
    assert "PyLong_Secret is not in the stable ABI" in symbol
    assert "lacks PyInit__native" in findings("cp314-abi3", ".abi3.so")[0]


def test_a_module_for_the_gil_alone_is_refused_in_an_abi3t_wheel(project):
    _make_abi3t(project, "Py_LIMITED_API")
    assert "not compiled for the free-threaded Pythons" in project.build().refusal()
