"""What a project's files say of Rust: whether its build uses it, and which version."""

import re
import tomllib
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from truewheel.errors import SettingsError
from truewheel.files import read_toml

if TYPE_CHECKING:
    from truewheel.settings.model import Settings
    from truewheel.source.project import Project

_BUILDERS = re.compile(r"\b(maturin|setuptools[-_.]rust|puccinialin|milksnake)\b", re.IGNORECASE)
_CALLS = re.compile(r"""(?m)^[^#\n]*(\b(cargo|rustc|rustup)\b|(?i:\bcorrosion))""")
_SCRIPTS = ("setup.py", "hatch_build.py", "pdm_build.py", "build.py", "CMakeLists.txt", "meson.build")
_MANIFESTS = ("Cargo.toml", "*/Cargo.toml", "src/*/Cargo.toml", "crates/*/Cargo.toml")
_TOOLCHAIN_FILES = ("rust-toolchain", "rust-toolchain.toml")
_NUMBER = r"\d+(?:\.\d+){0,2}"


def uses_rust(project: "Project", settings: "Settings") -> bool:
    """A Cargo.toml alone is no sign: many projects have bindings for Rust beside those for Python."""
    hooks = f"{settings.before_all}\n{settings.before_build}"
    if _BUILDERS.search(str([project.table("build-system"), settings.build_requires, hooks])) or _CALLS.search(hooks):
        return True
    scripts = "\n".join(map(project.text, _scripts(project)))
    if re.search(r"(?m)^\s*(from|import) setuptools_rust\b", scripts):
        return True
    if re.search(r"\b(project|add_languages)\([^)]*'rust'", project.text("meson.build")):
        return True
    return bool(_CALLS.search(scripts)) and any(any(project.folder.glob(pattern)) for pattern in _MANIFESTS)


def _scripts(project: "Project") -> list[str]:
    """Those that a backend runs, the project's own backend among them."""
    module = str(project.table("build-system", "build-backend") or "").partition(":")[0].replace(".", "/")
    folders = project.table("build-system", "backend-path")
    own = [f"{it}/{module}{end}" for it in _list(folders) for end in (".py", "/__init__.py")]
    named = re.findall(r"'([\w./-]+\.py)'", str([project.table("tool", name) for name in ("hatch", "poetry", "pdm")]))
    return [*_SCRIPTS, *own, *(name for name in named if "build" in name or "hook" in name)]


def pinned_version(project: "Project", settings: "Settings") -> str:
    """As rustup finds it: a number, "nightly", "beta", or nothing for any stable release."""
    channel, source = dict(settings.environment).get("RUSTUP_TOOLCHAIN", "").strip("'\""), "RUSTUP_TOOLCHAIN"
    files = (folder / name for folder in _upwards(project, project.folder) for name in _TOOLCHAIN_FILES)
    if (not channel or "$" in channel) and (file := next(filter(None, map(project.find, files)), None)):
        channel, source = _channel(project, file), project.shown(file)
    if not channel or "$" in channel or channel.startswith("stable"):
        return ""
    if match := re.match(rf"({_NUMBER}|nightly|beta)(-|$)", channel):
        return match[1]
    hint = 'name a release there, or set the like of languages = ["rust=1.94"]'
    raise SettingsError(f"{source} asks for '{channel}', which is no release of Rust", hint=hint)


def _channel(project: "Project", file: Path) -> str:
    text = project.text(file).strip()
    if not file.suffix and "\n" not in text and "=" not in text:
        return text
    table = _table(read_toml(file, project.shown(file)), "toolchain")
    return str(table.get("channel") or table.get("path") or "").strip()


def oldest_version(project: "Project") -> str:
    """The highest `rust-version` of the crates that the backend builds. Cargo checks those of their dependencies."""
    stated = [it.get("rust-version") for it in _extensions(project)]
    for manifest in filter(None, map(project.find, _manifests(project))):
        version = _table(_read(project, manifest), "package").get("rust-version")
        if isinstance(version, dict):
            tables = (_read(project, folder / "Cargo.toml") for folder in _upwards(project, manifest.parent))
            workspace = next((it["workspace"] for it in tables if "workspace" in it), None)
            version = _table(workspace, "package").get("rust-version")
        stated.append(version)
    numbers = [match[1] for it in stated if (match := re.match(rf"(?:>= *)?({_NUMBER})", str(it).strip()))]
    return max(numbers, key=lambda number: tuple(map(int, number.split("."))), default="")


def _manifests(project: "Project") -> list[str]:
    named = [project.table("tool", "maturin", "manifest-path"), *(it.get("path") for it in _extensions(project))]
    named += re.findall(r"""["']([\w./-]*Cargo\.toml)["']""", project.text("setup.py"))
    return [name for name in named if isinstance(name, str)] or ["Cargo.toml", "rust/Cargo.toml"]


def _extensions(project: "Project") -> list[dict[str, Any]]:
    lists = (project.table("tool", "setuptools-rust", key) for key in ("ext-modules", "bins"))
    return [it for items in lists for it in _list(items) if isinstance(it, dict)]


def _upwards(project: "Project", start: Path) -> Iterator[Path]:
    start = start.resolve()
    return (folder for folder in (start, *start.parents) if folder.is_relative_to(project.tree))


def _read(project: "Project", manifest: Path) -> dict[str, Any]:
    """Cargo reads a newer TOML than Python does, and it is cargo's to refuse a manifest."""
    try:
        return tomllib.loads(project.text(manifest))
    except (tomllib.TOMLDecodeError, RecursionError):
        stated = re.search(r"""(?m)^rust-version *= *["'](.*?)["']""", project.text(manifest))
        package = {"package": {"rust-version": stated[1]}} if stated else {}
        return package | {"workspace": package}


def _table(table: object, key: str) -> dict[str, Any]:
    return value if isinstance(table, dict) and isinstance(value := table.get(key), dict) else {}


def _list(value: object) -> list[Any]:
    return value if isinstance(value, list) else []
