import pytest

from truewheel import redaction
from truewheel.redaction import keep_private, redact


@pytest.fixture(autouse=True)
def nothing_is_private_yet(monkeypatch):
    monkeypatch.setattr(redaction, "_private", set())


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("https://me:hunter2@example.org/simple/", "https://***@example.org/simple/"),
        ("https://token@example.org", "https://***@example.org"),
        ("git+https://me:a/b@c@example.org:8443/x", "git+https://***@example.org:8443/***"),
        ("for url (http://127.0.0.1:80/MADE_UP/simple/dep/).", "for url (http://127.0.0.1:80/***/simple/***/)."),
        ("`https://example.org/word/simple`", "`https://example.org/***/simple`"),
        ("http://example.org/t/word/conda-forge/noarch/", "http://example.org/t/***/conda-forge/noarch/"),
        ("'https://example.org/a-1.0.tar.gz?key=word#sha256=0'", "'https://example.org/a-1.0.tar.gz?***#sha256=0'"),
        ("-r https://example.org/x9Kq2mZ/pins.txt", "-r https://example.org/***/pins.txt"),
        ("http://[::1]:80?word, then", "http://[::1]:80?***, then"),
    ],
)
def test_each_place_of_a_secret_is_hidden(text, shown):
    assert redact(text) == shown == redact(shown)


@pytest.mark.parametrize(
    "text",
    [
        "See https://example.org/en/v1.2/user-guide/Limits.html#names, or write to me@example.org.",
        "http://localhost:8000/a/b.git@v1",
        "file:///tmp/X1y2/simple",
        "a/b?c@d",
    ],
)
def test_other_text_stays(text):
    assert redact(text) == text


def test_a_private_address_has_no_harmless_path(monkeypatch):
    monkeypatch.setenv("PIP_FIND_LINKS", "https://one.example.org/word/")
    monkeypatch.setenv("https_proxy", "me:proxy%21word@proxy.example.org:3128")
    keep_private("https://two.example.org/A1b2C3d4E5/")
    assert redact("https://one.example.org/word/a") == "https://one.example.org/***/***"
    assert redact("GET /A1b2C3d4E5/a by me:proxy!word@proxy") == "GET /***/a by me:***@proxy"
