"""Finding, in the tests' copy of a project, whatever Python could import in place of the wheel.

Running the tests from another folder is not enough: pytest puts the project's folder on `sys.path`. These files stay
where they are, for tests that read them, and `startup_tests` hides them from imports.
"""

import os
import re
import shutil
import zipfile
from collections.abc import Iterable, Iterator
from pathlib import Path, PurePosixPath

_IMPORTABLE = (".py", ".pyc", ".so", ".pyd")
_TEST_CODE = re.compile(r"(^|/)(tests?/|conftest\.py$|tests?\.py$|test_[^/]*\.py$|[^/]*_test\.py$)")


def find_shadows(project: Path, wheel: zipfile.ZipFile) -> Iterator[Path]:
    members = {re.sub(r"^[^/]+\.data/(purelib|platlib)/", "", name): name for name in wheel.namelist()}
    modules = [PurePosixPath(name) for name in members if name.endswith(_IMPORTABLE)]
    packages = {module.parts[0] for module in modules if len(module.parts) > 1}
    lone_modules = {_source_name(module).name for module in modules if len(module.parts) == 1}
    lacking = _imported(wheel) - packages - {name.removesuffix(".py") for name in lone_modules}

    for parent, folders, files in os.walk(project):
        if ".git" in folders:
            folders.remove(".git")
        # Users will not have these, so the tests must not find them either.
        if Path(parent).name == "src" or {"pyproject.toml", "setup.py"}.intersection(files):
            for name in lacking.intersection(folders):
                yield from _modules(Path(parent, name))
            for name in {f"{name}.py" for name in lacking}.intersection(files):
                if not _TEST_CODE.search(name):
                    yield Path(parent, name)
        for name in packages.intersection(folders):
            if _is_source_of(Path(parent, name), project, modules):
                yield from _modules(Path(parent, name))
        for name in lone_modules.intersection(files):
            path = Path(parent, name)
            is_same = name in members and path.is_file() and path.read_bytes() == wheel.read(members[name])
            if (is_same or path.parent in (project, project / "src")) and not _TEST_CODE.search(name):
                yield path


def remove_metadata(project: Path, wheel: zipfile.ZipFile) -> None:
    """Or `importlib.metadata` would describe the source."""
    own = {_normalized(name.partition("-")[0]) for name in wheel.namelist() if re.match(r"[^/]+\.dist-info/", name)}
    for folder in list(project.rglob("*.egg-info")):
        if _normalized(folder.stem.partition("-")[0]) in own and folder.is_dir() and not folder.is_symlink():
            shutil.rmtree(folder)


def _imported(wheel: zipfile.ZipFile) -> set[str]:
    code = (wheel.read(name) for name in wheel.namelist() if name.endswith(".py") and not _TEST_CODE.search(name))
    return {name.decode() for text in code for name in re.findall(rb"(?m)^(?:from|import) +(\w+)", text)}


def _normalized(name: str) -> str:
    return re.sub(r"[_.]+", "_", name).lower()


def _source_name(module: PurePosixPath) -> PurePosixPath:
    """Cython and mypyc compile `.py` files, and the wheel need not hold those."""
    return module.with_name(module.name.partition(".")[0] + ".py")


def _is_source_of(folder: Path, project: Path, modules: list[PurePosixPath]) -> bool:
    """As opposed to a namesake, such as `tests/NAME/` with an `__init__.py` and test files."""
    shipped = {_source_name(module) for module in modules if module.parts[0] == folder.name}
    local = {PurePosixPath(path.relative_to(folder.parent)) for path in folder.rglob("*.py")}
    in_tests = any(re.fullmatch(r"tests?", part) for part in folder.parent.relative_to(project).parts)
    return bool(local & shipped) and not (in_tests and local - shipped)


def _modules(package: Path) -> Iterator[Path]:
    for path in package.rglob("*"):
        name = str(path.relative_to(package.parent))
        if name.endswith(_IMPORTABLE) and not path.is_dir() and not _TEST_CODE.search(name):
            yield path.parent.resolve() / path.name


def find_origins(shadows: Iterable[Path], installed: Path) -> dict[str, str]:
    """For each module of the wheel that is a file of the project's, both paths. `installed` is site-packages."""
    origins = {}
    for source in sorted((it for it in shadows if it.suffix == ".py" and it.is_file()), reverse=True):
        for copy in (installed.joinpath(*source.parts[start:]) for start in range(2, len(source.parts))):
            if copy.is_file() and copy.read_bytes() == source.read_bytes():
                origins[str(copy)] = str(source)
                break
    return origins
