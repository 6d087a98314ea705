"""What the user has told pip and uv, in variables and in their files. A project's files have no say here."""

import configparser
import os
import re
import sys
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any
from urllib.parse import quote

from truewheel.errors import SettingsError
from truewheel.files import read_toml
from truewheel.indexes import PUBLIC, Index, from_pip, from_uv, is_true, parse_index, uv_settings
from truewheel.redaction import keep_private

# Later ones win.
_PIP_SECTIONS = ("global", "download", "wheel", "install")
_PIP_INDEXES = ("extra-index-url", "index-url", "find-links")
_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 604800}


@dataclass(frozen=True)
class Config:
    # Best first, and exactly one of them is the default.
    indexes: tuple[Index, ...]
    # As in uv, a variable of uv's replaces the default index of a project's settings for uv.
    overrides_uv_default: bool
    no_index: bool
    strategy: str
    exclude_newer: str
    conda_mirror: str
    ca_bundles: tuple[str, ...]
    client_certificate: str
    trusted_hosts: tuple[str, ...]
    # By scheme, and "no" for the exceptions. They win over the variables that all programs read.
    proxies: dict[str, str]
    keyring_provider: str
    # After which an attempt is given up.
    seconds_of_silence: int


def read_config() -> Config:
    env, pip_files, uv_files = os.environ, _pip_files(), list(_uv_files())
    pip_variables = {_key(name[4:]): value for name, value in env.items() if name.startswith("PIP_") and value}
    pip = pip_files | pip_variables
    uv = {key: value for _, table in reversed(uv_files) for key, value in uv_settings(table).items()}

    in_uv_files = [index for file, table in uv_files for index in from_uv(table, file)]
    listed = [
        *_uv_variables({index.name: index for index in reversed(in_uv_files)}),
        *_pip_indexes(pip_variables),
        *in_uv_files,
        *_pip_indexes({key: value for key, value in pip_files.items() if key not in pip_variables}),
    ]
    default = next((index for index in listed if index.is_default), Index(PUBLIC, is_default=True))
    proxies = {"http": uv.get("http-proxy"), "https": uv.get("https-proxy"), "no": ",".join(uv.get("no-proxy", ()))}
    if pip.get("proxy"):
        proxies = dict.fromkeys(("http", "https"), pip["proxy"])
    mirror = env.get("TRUEWHEEL_CONDA_MIRROR", "")
    for address in filter(None, (mirror, proxies["http"], proxies["https"])):
        keep_private(address)
    # pip and uv pass over these variables when they name nothing.
    shared = (env.get(name, "") for name in ("REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "SSL_CERT_FILE"))
    bundles = [pip.get("cert"), uv.get("cert"), *filter(os.path.exists, [*shared, *_words("SSL_CERT_DIR", ":")])]
    insecure = [*_words("UV_INSECURE_HOST"), *uv.get("allow-insecure-host", ()), *pip.get("trusted-host", "").split()]
    keyring = env.get("UV_KEYRING_PROVIDER") or uv.get("keyring-provider") or pip.get("keyring-provider")
    return Config(
        indexes=tuple(map(_with_credentials, [*(index for index in listed if not index.is_default), default])),
        overrides_uv_default=bool(env.get("UV_DEFAULT_INDEX") or env.get("UV_INDEX_URL")),
        no_index=is_true(pip["no-index"]) if "no-index" in pip else bool(uv.get("no-index")),
        strategy=env.get("UV_INDEX_STRATEGY") or uv.get("index-strategy") or "first-index",
        exclude_newer=env.get("UV_EXCLUDE_NEWER") or str(uv.get("exclude-newer") or ""),
        conda_mirror=mirror,
        ca_bundles=tuple(dict.fromkeys(os.path.expanduser(path) for path in bundles if path)),
        client_certificate=os.path.expanduser(env.get("SSL_CLIENT_CERT") or pip.get("client-cert", "")),
        trusted_hosts=tuple(host.rpartition("://")[2].rstrip("/").lower() for host in insecure),
        proxies={scheme: proxy for scheme, proxy in proxies.items() if proxy},
        keyring_provider=keyring or "auto",
        seconds_of_silence=_seconds_of_silence(),
    )


def without_user(url: str) -> str:
    """What stays the same when a password is renewed."""
    return re.sub(r"://[^/]*@", "://", url, count=1)


def _words(variable: str, separators: str = r"\s+") -> list[str]:
    return [word for word in re.split(separators, os.environ.get(variable, "")) if word]


def _key(name: str) -> str:
    key = name.lower().replace("_", "-").removeprefix("--")
    return "index-url" if key == "pypi-url" else key


def _user_folder() -> Path:
    return Path(os.environ.get("XDG_CONFIG_HOME") or os.path.expanduser("~/.config"))


def _system_folders() -> list[Path]:
    return list(map(Path, _words("XDG_CONFIG_DIRS", ":") or ["/etc/xdg"]))


def _pip_files() -> dict[str, str]:
    if (named := os.environ.get("PIP_CONFIG_FILE", "")) == os.devnull:
        return {}
    system = [*(folder / "pip" for folder in _system_folders()), "/etc"]
    user = [] if os.path.exists(named) else [os.path.expanduser("~/.pip"), _user_folder() / "pip"]
    # truewheel is often installed apart from the environment that the user's pip runs in.
    sites = filter(None, (sys.prefix, os.environ.get("CONDA_PREFIX"), os.environ.get("VIRTUAL_ENV")))
    sections: dict[str, dict[str, str]] = {name: {} for name in _PIP_SECTIONS}
    for file in filter(None, [*(f"{folder}/pip.conf" for folder in (*system, *user, *sites)), named]):
        try:
            (parser := configparser.RawConfigParser()).read(file, encoding="utf-8")
        except (configparser.Error, UnicodeDecodeError) as error:
            # The error's own text quotes the line, which may hold a password.
            raise SettingsError(f"pip's settings in {file} cannot be read: {type(error).__name__}") from None
        for name in filter(parser.has_section, sections):
            sections[name] |= {_key(key): value for key, value in parser.items(name)}
    return {key: value for section in sections.values() for key, value in section.items() if value}


def _pip_indexes(values: dict[str, str]) -> list[Index]:
    return [from_pip(option, text, Path()) for option in _PIP_INDEXES for text in values.get(option, "").split()]


def _uv_files() -> Iterator[tuple[Path, dict[str, Any]]]:
    """Best first."""
    if named := os.environ.get("UV_CONFIG_FILE"):
        yield Path(named), read_toml(Path(named))
    elif not is_true(os.environ.get("UV_NO_CONFIG", "")):
        system = [folder / "uv/uv.toml" for folder in (*_system_folders(), Path("/etc"))]
        for file in filter(os.path.isfile, [_user_folder() / "uv/uv.toml", *[*filter(os.path.isfile, system)][:1]]):
            yield file, read_toml(file)


def _uv_variables(by_name: dict[str, Index]) -> Iterator[Index]:
    default = _words("UV_DEFAULT_INDEX") or _words("UV_INDEX_URL")
    for text in (*_words("UV_INDEX"), *_words("UV_EXTRA_INDEX_URL"), *default):
        name, address = match.groups() if (match := re.fullmatch(r"([\w.-]+)=(.+)", text)) else ("", text)
        index = by_name.get(text) or parse_index(address, Path(), name=name)
        yield replace(index, is_default=text in default, is_explicit=False)
    for text in _words("UV_FIND_LINKS", ","):
        yield parse_index(text, Path(), is_flat=True)


def _with_credentials(index: Index) -> Index:
    prefix = f"UV_INDEX_{re.sub(r'[.-]', '_', index.name).upper()}"
    user, password = (quote(os.environ.get(f"{prefix}_{it}", ""), safe="") for it in ("USERNAME", "PASSWORD"))
    if not index.name or not (user or password) or index.url.startswith("file:"):
        return index
    keep_private(url := without_user(index.url).replace("://", f"://{user}:{password}@", 1))
    return replace(index, url=url)


def _seconds_of_silence() -> int:
    text = os.environ.get("TRUEWHEEL_HTTP_TIMEOUT") or "30"
    if not re.fullmatch(r"[1-9][0-9]{0,5}", text):
        raise SettingsError(f"TRUEWHEEL_HTTP_TIMEOUT must be a whole number of seconds, not '{text}'")
    return int(text)


def newest_upload(exclude_newer: str, now: datetime) -> datetime:
    """uv takes a time, a date with all of its day, or a span such as "7 days" or "P7D"."""
    with suppress(ValueError):
        return (datetime.fromisoformat(exclude_newer) + timedelta(days=":" not in exclude_newer)).astimezone()
    if not (spans := re.findall(r"(\d+) *(?!mo)([wdhms])", exclude_newer.lower())):
        raise SettingsError(f"uv's 'exclude-newer' is '{exclude_newer}', which is no date, time or span of time")
    return now - timedelta(seconds=sum(int(count) * _SECONDS[unit] for count, unit in spans))
