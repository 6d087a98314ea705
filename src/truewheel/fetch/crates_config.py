"""Where crates come from: the user's own settings for cargo, or else cargo's default. A project has no say here."""

import os
import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec

from truewheel.errors import MachineError, SettingsError
from truewheel.files import read_toml
from truewheel.redaction import keep_private

_DEFAULT = "crates-io"


@dataclass(frozen=True)
class Registry:
    # Without a slash at its end.
    index: str
    # The template of a crate's address, where the index has no config.json to give it.
    downloads: str = ""
    token: str = ""
    proxy: str = ""
    ca_bundle: str = ""


class _Source(msgspec.Struct, rename="kebab"):
    replace_with: str = ""
    registry: str = ""
    local_registry: str = ""


class _Named(msgspec.Struct):
    index: str = ""
    token: str = ""


class _Http(msgspec.Struct):
    proxy: str = ""
    cainfo: str = ""


class _Settings(msgspec.Struct):
    source: dict[str, _Source] = {}
    registries: dict[str, _Named] = {}
    http: _Http = msgspec.field(default_factory=_Http)


def read_registry(cargo: Callable[[], Path]) -> Registry:
    """`cargo` gives the locked program, which is only read, and only if the settings replace nothing."""
    home = Path(os.environ.get("CARGO_HOME") or os.path.expanduser("~/.cargo")).absolute()
    file, settings = _read(home, "config")
    chain = [_DEFAULT]
    while (source := settings.source.get(name := chain[-1], _Source())).replace_with:
        if source.replace_with in chain:
            raise SettingsError(f"in {file}, the source '{name}' is replaced in a circle")
        chain.append(source.replace_with)

    proxy = os.environ.get("CARGO_HTTP_PROXY") or settings.http.proxy
    # cargo reads a relative path from the parent of the file's folder.
    bundle = os.environ.get("CARGO_HTTP_CAINFO") or (settings.http.cainfo and str(home.parent / settings.http.cainfo))
    if proxy:
        keep_private(proxy)
    if name == _DEFAULT:
        return Registry(_default_index(cargo()), proxy=proxy, ca_bundle=bundle)
    if source.local_registry:
        folder = (home.parent / source.local_registry).as_uri()
        return Registry(f"{folder}/index", downloads=f"{folder}/{{crate}}-{{version}}.crate")

    variable, named = f"CARGO_REGISTRIES_{name.replace('-', '_').upper()}", settings.registries.get(name, _Named())
    address = source.registry or os.environ.get(f"{variable}_INDEX") or named.index
    if not address.startswith(("sparse+http://", "sparse+https://")):
        message = f"{file} takes crates from '{name}', which is neither a sparse registry nor a local one"
        raise SettingsError(message, hint="give its sparse+https:// address, or name another folder in CARGO_HOME")
    keep_private(index := address.removeprefix("sparse+").rstrip("/"))
    stored = _read(home, "credentials")[1].registries.get(name, _Named())
    token = os.environ.get(f"{variable}_TOKEN") or stored.token or named.token
    return Registry(index, token=token, proxy=proxy, ca_bundle=bundle)


def _read(home: Path, stem: str) -> tuple[Path, _Settings]:
    file = home / stem if (home / stem).is_file() else home / f"{stem}.toml"
    try:
        table: dict[str, Any] = read_toml(file) if file.is_file() else {}
        return file, msgspec.convert(table, _Settings)
    except SettingsError as error:
        # Its excerpt may hold a token.
        raise SettingsError(error.message) from None
    except msgspec.ValidationError as error:
        raise SettingsError(f"cargo's settings in {file} cannot be read: {error}") from None


def _default_index(cargo: Path) -> str:
    """No command of cargo's prints it."""
    if not (match := re.search(rb"sparse\+(https://[a-z0-9.-]+)/", cargo.read_bytes())):
        hint = "use Rust 1.68 or later, or name a mirror in the config.toml of your CARGO_HOME"
        raise MachineError("this job's cargo knows no sparse registry", hint=hint)
    return match[1].decode()
