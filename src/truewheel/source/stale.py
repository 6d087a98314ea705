"""Telling the output of an earlier build from sources, by what it is and never by a name such as `build` alone."""

import re
from collections.abc import Collection
from pathlib import Path

_STAGING = re.compile(r"(lib|temp|bdist)\.(win32|linux-|macosx-|win-|freebsd-)[-\w.]*")
_OUTPUT_FOLDER = re.compile(r"__pycache__|\.eggs|\.tox|\.nox|\.mesonpy-\w+|_skbuild|CMakeFiles|meson-private")
_OUTPUT_FILE = re.compile(r".*\.(pyc|pyd|(cpython-[\w-]+|abi3[\w-]*)\.so)|CMakeCache\.txt|\.ninja_(log|deps)")
# Each of these marks its folder as generated, unless a project or a build script stands beside it.
_MARKS = ("CMakeCache.txt", "meson-private", "pyvenv.cfg", "conda-meta", "CACHEDIR.TAG")
_SOURCE_MARKS = ("CMakeLists.txt", "meson.build", "pyproject.toml", "setup.py")
_BINDING = re.compile(rb"#\s*include\s*.(Python\.h|pybind11/|nanobind/)")
_FORTRAN = (".f", ".for", ".f90", ".f95", ".f03", ".f08")
_COMPILED_FROM = (".c", ".cc", ".cpp", ".cxx", ".cu", ".s", ".S", ".pyx", *_FORTRAN, *map(str.upper, _FORTRAN))
_OBJECTS = (".o", ".lo", ".gch", ".a", ".so")


def is_staging_folder(path: Path) -> bool:
    """setuptools packs whatever it finds in these, so they stay out even when git or an sdist holds them."""
    return bool(_STAGING.fullmatch(path.name)) and path.is_dir()


def is_output_folder(path: Path) -> bool:
    if path.suffix == ".egg-info":
        # In an unpacked sdist it lists the package's data, for want of git.
        return not any((parent / "PKG-INFO").exists() for parent in path.parents[:2])
    if _OUTPUT_FOLDER.fullmatch(path.name):
        return True
    if path.parts[-2:] == ("build", "lib"):
        # setuptools stages here, and not in lib.PLATFORM, when it is not told of the native code.
        beside = {other.name.partition(".")[0] for other in path.parent.iterdir() if is_staging_folder(other)}
        if "bdist" in beside and "lib" not in beside:
            return True
    return any((path / mark).exists() for mark in _MARKS) and not any((path / m).exists() for m in _SOURCE_MARKS)


def is_output_file(path: str) -> bool:
    is_named_so = bool(_OUTPUT_FILE.fullmatch(name := path.rpartition("/")[2]))
    return is_named_so or (name.endswith(".so") and f"PyInit_{name[:-3]}\0".encode() in Path(path).read_bytes())


def compiled_here(paths: Collection[str]) -> set[str]:
    """Object files whose source is in the project, and libraries of them. Any other binary may be a vendor's."""
    objects = [Path(path) for path in paths if path.endswith(_OBJECTS)]
    files = [Path(path) for path in paths if path.endswith(_COMPILED_FROM)] if objects else []
    stems = {path.name.partition(".")[0] for path in files if path.suffix in _COMPILED_FROM}

    def has_source(name: str) -> bool:
        return name.rpartition("/")[2].partition(".")[0] in stems

    def has_own_source(name: str) -> bool:
        """A binding is often named after the library that it calls."""
        namesakes = (path for path in files if path.suffix in _COMPILED_FROM and path.stem == name.partition(".")[0])
        return any(
            path.suffix != ".pyx" and not _BINDING.search(path.read_bytes()) for path in namesakes if path.is_file()
        )

    def is_compiled(path: Path) -> bool:
        if path.suffix in (".o", ".lo", ".gch"):
            return has_source(path.name)
        if path.suffix == ".a":
            return any(has_source(name.decode()) for name in re.findall(rb"([\w.-]+\.o)/[ \n]", path.read_bytes()))
        return path.suffix == ".so" and has_own_source(path.name.removeprefix("lib"))

    return {str(path) for path in objects if path.suffix in _OBJECTS and _is_regular(path) and is_compiled(path)}


def _is_regular(path: Path) -> bool:
    return not path.is_symlink() and path.is_file()
