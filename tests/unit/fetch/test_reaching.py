"""The user's settings for pip and uv apply to every download, and a refusal is named without its secrets."""

import base64
import hashlib
import ssl
import subprocess
import time

import keyring
import pytest

from truewheel.errors import SettingsError
from truewheel.fetch.conda_forge import CondaForge
from truewheel.fetch.config import read_config
from truewheel.fetch.fetcher import FetchError, Refused, Unreachable
from truewheel.fetch.pypi import PyPI
from truewheel.indexes import Index
from truewheel.locks.model import VERSION, CondaPin, PartLock, PythonPin, Spec

LOGIN = f"Basic {base64.b64encode(b'me:hush').decode()}"
REPODATA = b"""{"packages.conda": {"a-1-0.conda":
    {"name": "a", "version": "1", "build": "0", "build_number": 0, "depends": [], "sha256": "%s"}}}""" % (b"0" * 64)
_CONDA_PIN = CondaPin("conda-forge", "noarch", "a-1-0.conda", "0" * 64, 1)


@pytest.fixture
def use(store, resolve):
    """Resolves `a` on a server that is both the index and the mirror, and downloads it."""

    def use(server):
        file = server.add("a", "1.0")
        server.files["repodata.json"] = REPODATA
        assert PyPI(store).fetch(PythonPin("a", file, hashlib.sha256(server.files[file]).hexdigest())).exists()
        assert resolve("a") == [file]
        assert CondaForge(store).resolve(("part", Spec(("a",)))).packages[0].file == "a-1-0.conda"

    return use


@pytest.fixture(scope="session")
def certificate(tmp_path_factory):
    """With its key. It is its own authority, and serves both ends."""
    file = tmp_path_factory.mktemp("tls") / "both.pem"
    request = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout - -subj /CN=test"
    file.write_bytes(subprocess.check_output([*request.split(), "-addext", "subjectAltName=IP:127.0.0.1"]))
    return file


@pytest.mark.parametrize(
    ("file", "text", "variables"),
    [
        ("named.conf", "[global]\nindex-url = URL", {"PIP_CONFIG_FILE": "named.conf"}),
        (".pip/pip.conf", "[global]\nindex_url = URL", {}),
        ("no-config/pip/pip.conf", "[global]\nindex-url = other\n[install]\nindex-url = URL", {}),
        ("venv/pip.conf", "[global]\nextra-index-url =\n  URL\n  other", {"VIRTUAL_ENV": "venv"}),
        ("no-config/uv/uv.toml", '[[index]]\nurl = "URL"', {}),
        ("system/uv/uv.toml", '[pip]\nindex-url = "URL"', {}),
        ("named.toml", 'extra-index-url = ["URL"]', {"UV_CONFIG_FILE": "named.toml"}),
    ],
)
def test_an_index_is_found_in_each_of_the_users_files(write, env, file, text, variables):
    write({file: text.replace("URL", "https://a.invalid/%41")}, ".")
    env(**{"PIP_CONFIG_FILE": ""} | variables)
    assert next(it.url for it in read_config().indexes if not it.is_flat) == "https://a.invalid/%41"


def test_a_damaged_pip_conf_is_named_and_not_quoted(write, env):
    env(PIP_CONFIG_FILE=write({"pip.conf": "password hush"}) / "pip.conf")
    with pytest.raises(SettingsError, match=r"pip\.conf cannot be read: \w+$"):
        read_config()


@pytest.mark.parametrize("way", ["address", "name", "netrc", "keyring", "program", "uv auth"])
def test_credentials(serve, env, write, use, monkeypatch, way):
    server = serve()
    server.login = LOGIN
    url = server.url.replace("//", {"address": "//me:hush@", "keyring": "//me@", "program": "//me@"}.get(way, "//"))
    env(UV_DEFAULT_INDEX=f"own={url}", TRUEWHEEL_CONDA_MIRROR=url)
    if way == "name":
        env(UV_INDEX_OWN_USERNAME="me", UV_INDEX_OWN_PASSWORD="hush")
    elif way == "netrc":
        write({".netrc": "machine 127.0.0.1 login me password hush"}, ".")
    elif way == "keyring":
        monkeypatch.setattr(keyring, "get_credential", lambda *_: keyring.credentials.SimpleCredential("me", "hush"))
    elif way == "program":
        (program := write({"keyring": '#!/bin/sh\n[ "$3" = me ] && echo hush'}) / "keyring").chmod(0o755)
        env(UV_KEYRING_PROVIDER="subprocess", PATH=program.parent)
    elif way == "uv auth":
        entry = f'[[credential]]\nservice = "{url}"\nusername = "me"\npassword = "hush"'
        write({".local/share/uv/credentials/credentials.toml": entry}, ".")
    use(server)


def test_credentials_follow_neither_a_redirect_nor_a_projects_word(serve, default, env, write, resolve):
    other = serve()
    file = other.add("a", "1.0")
    env(UV_DEFAULT_INDEX=default.url.replace("//", "//me:hush@"), UV_INDEX_OWN_PASSWORD="hush")
    default.statuses, default.headers = [302], {"Location": f"{other.url}/a/"}
    assert resolve("a") == [file]
    write({".netrc": "default login me password hush"}, ".")
    assert resolve("a", indexes=(Index(other.url.replace("127.0.0.1", "localhost"), "own"),)) == [file]
    assert (default.logins, set(other.logins)) == ([LOGIN], {None})


@pytest.mark.parametrize("trust", ["PIP_CERT", "SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "PIP_TRUSTED_HOST"])
def test_certificates(serve, env, certificate, resolve, use, trust):
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate)
    tls.load_verify_locations(certificate)
    tls.verify_mode = ssl.CERT_REQUIRED
    server = serve(tls)
    env(UV_DEFAULT_INDEX=server.url, TRUEWHEEL_CONDA_MIRROR=server.url, PIP_CLIENT_CERT=certificate)
    with pytest.raises(Unreachable) as caught:
        resolve("a")
    assert "PIP_CERT" in caught.value.hint
    env(**{trust: "127.0.0.1" if trust == "PIP_TRUSTED_HOST" else certificate})
    use(server)


@pytest.mark.parametrize("variable", ["PIP_PROXY", "http_proxy", "ALL_PROXY", "UV_CONFIG_FILE"])
def test_a_proxy(serve, env, write, use, variable):
    proxy, behind = serve(), serve()
    file = write({"uv.toml": f'http-proxy = "{proxy.url}"'}) / "uv.toml"
    env(UV_DEFAULT_INDEX=behind.url, TRUEWHEEL_CONDA_MIRROR=behind.url)
    env(**{variable: file if variable == "UV_CONFIG_FILE" else proxy.url})
    use(proxy)
    assert not behind.requests
    assert all(path.startswith(behind.url) for path in proxy.requests)


def test_the_exceptions_from_a_proxy(serve, default, env, use):
    env(ALL_PROXY=(proxy := serve()).url, NO_PROXY="*", TRUEWHEEL_CONDA_MIRROR=default.url)
    use(default)
    assert not proxy.requests


@pytest.mark.parametrize("status", [401, 403, 429])
def test_a_refusal_is_named_without_secrets_and_no_later_index_is_asked(serve, default, env, store, resolve, status):
    server = serve()
    server.statuses = [status] * 1000
    url = f"{server.url.replace('//', '//me:hush@')}/hush?hush"
    env(UV_INDEX=url, TRUEWHEEL_CONDA_MIRROR=url)
    for attempt in (
        lambda: resolve("a"),
        lambda: PyPI(store).fetch(PythonPin("a", "a-1.tar.gz", "0" * 64)),
        PyPI(store).probe,
        lambda: CondaForge(store).resolve(("part", Spec(("a",)))),
        lambda: CondaForge(store).fetch(PartLock(VERSION, "part", Spec(), (_CONDA_PIN,))),
        CondaForge(store).probe,
    ):
        with pytest.raises(Refused, match=f"answers {status} ") as caught:
            attempt()
        assert "hush" not in str(vars(caught.value))
    assert not default.requests


def test_an_index_may_be_known_to_answer_403_for_what_it_lacks(serve, default, write, resolve):
    (bucket := serve()).statuses = [403]
    write({"no-config/uv/uv.toml": f'[[index]]\nurl = "{bucket.url}"\nignore-error-codes = [403]'}, ".")
    file = default.add("a", "1.0")
    assert resolve("a") == [file]


def test_429_is_tried_again_when_the_server_says(default, resolve):
    file, start = default.add("a", "1.0"), time.monotonic()
    default.statuses, default.headers = [429], {"Retry-After": "1"}
    assert resolve("a") == [file]
    assert time.monotonic() - start >= 1
    default.statuses, default.headers = [429], {"Retry-After": "Fri, 01 Jan 2100 00:00:00 GMT"}
    with pytest.raises(FetchError, match="429 Too Many Requests"):
        resolve("a")
