"""What the wheel holds, and what importing it does."""

import ast
import ctypes
import importlib.metadata
import importlib.resources
import inspect
import pathlib
import platform
import re
import sysconfig

import tapegrad as tg
from tapegrad import _core
from tapegrad._methods import Methods
from tapegrad.tests.modes import run_python

FILES = importlib.resources.files("tapegrad")
STUBS = ast.parse(FILES.joinpath("_core.pyi").read_text())
STUB_CLASSES = [node for node in STUBS.body if isinstance(node, ast.ClassDef) and not node.name.startswith("_")]


def declared(scope):
    definitions = {node.name for node in scope.body if isinstance(node, (ast.FunctionDef, ast.ClassDef))}
    variables = [node for node in scope.body if isinstance(node, ast.AnnAssign) and node.value is None]
    return definitions | {node.target.id for node in variables}


def public(names):
    return {name for name in names if not name.startswith("_")}


def test_stubs_declare_exactly_what_the_module_has():
    assert FILES.joinpath("py.typed").is_file()
    assert public(declared(STUBS)) == public(dir(_core))
    for stub in STUB_CLASSES:
        assert public(declared(stub)) == public(vars(getattr(_core, stub.name))) - set(vars(Methods)), stub.name


def test_stubs_declare_exactly_the_operators_of_a_tensor():
    (stub,) = [node for node in STUB_CLASSES if node.name == "Tensor"]
    # Python shows the buffer protocol as methods only from 3.12 on.
    free = {"__doc__", "__module__", "__new__", "__repr__", "__buffer__", "__release_buffer__", *vars(Methods)}
    assert declared(stub) - free == set(vars(tg.Tensor)) - free


def test_public_names_are_listed_and_documented():
    exported = {name for name in public(vars(tg)) if not inspect.ismodule(getattr(tg, name))}
    assert exported == set(tg.__all__)
    assert [name for name in tg.__all__ if callable(getattr(tg, name)) and not getattr(tg, name).__doc__] == []


def test_build_info_agrees_with_the_wheel():
    info = tg.build_info()
    version, _, labels = importlib.metadata.version("tapegrad").partition("+")
    assert tg.__version__.partition("+")[0] == version
    assert info["architecture"] == platform.machine().replace("AMD64", "x86_64")
    assert info["compiler"].startswith("GCC ") or "clang" in info["compiler"].lower()
    assert info["fast_math"] is False
    assert info["instruction_set"] in ("avx512", *info["cpu_features"])
    for label in {"avx", "avx2"}.intersection(labels.split(".")):
        assert (info["instruction_set"], info["vector_bits"]) == (label, 256)


def test_header_is_in_the_wheel_and_the_module_has_all_that_it_declares():
    header = pathlib.Path(tg.get_include(), "tapegrad.h").read_text()
    library = ctypes.CDLL(_core.__file__)
    functions = re.findall(r"(?m)^TG_EXPORT .*?(tg_\w+)\(", header)
    assert [name for name in functions if not hasattr(library, name)] == ["tg_plugin_init"]
    assert f"#define TG_API_VERSION {library.tg_api_version()}\n" in header
    structs = re.findall(r"typedef struct \w+ \{\n(.*)", header)
    assert set(structs) == {"  size_t struct_size;"}


def test_import_is_light_and_leaves_the_gil_as_it_was():
    source = """
        import sys
        import tapegrad
        print("numpy" in sys.modules, getattr(sys, "_is_gil_enabled", lambda: True)())
    """
    assert run_python(source) == f"False {not sysconfig.get_config_var('Py_GIL_DISABLED')}"


def test_checker_needs_no_import_of_its_own():
    source = """
        import tapegrad
        print(tapegrad.testing.check_gradients.__name__, hasattr(tapegrad, "nothing"))
    """
    assert run_python(source) == "check_gradients False"


def test_extension_loads_without_its_package():
    source = f"""
        import importlib.util, sys
        spec = importlib.util.spec_from_file_location("_core", {_core.__file__!r})
        module = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)
        print(module.version, sorted({{"numpy", "tapegrad"}}.intersection(sys.modules)))
    """
    assert run_python(source) == f"{tg.__version__} []"
