"""Packages that a job's commands turn out to install while they run."""

import tomllib
from urllib.parse import quote

import pytest


def _run(guest, *commands):
    return [guest.ask("/".join(["system", *(quote(it, "") for it in command.split())]))[0] for command in commands]


def _parts(sample, kind):
    return [
        [part for part in guest.parts if part.endswith(("packages", "programs", "-tools"))]
        for guest in sample.fake.calls(kind)
    ]


def test_a_plain_install_needs_one_attempt(sample):
    sample.settings(before_all="yum install -y libyaml-devel")
    sample.fake.on_build = lambda guest: _run(guest, "yum install -y libyaml-devel", "yum install gcc", "apk update")
    assert sample.build().status == 0
    assert _parts(sample, "BuildWheel") == [["system-packages"]]


def test_packages_come_when_they_are_asked_for_and_go_when_they_no_longer_are(sample):
    sample.settings(test_command="pytest")
    sample.fake.on_build = lambda guest: "build-tools" in guest.parts or _run(guest, "apt install swig libyaml-dev")
    sample.fake.on_test = lambda guest: _run(guest, "yum install libffi")
    for flags in ((), ("--offline",)):
        built = sample.build(*flags)
        assert built.status == 0, built.output
        assert _parts(sample, "BuildWheel") == [[], ["system-packages", "build-tools"]]
        assert _parts(sample, "Test") == [["test-programs"], ["test-programs", "test-tools"]]
        assert not sample.fake.calls("Test")[0].request.shell["library_folders"]

    sample.fake.on_build = sample.fake.on_test = lambda _guest: None
    assert sample.build().status == 0
    assert _parts(sample, "BuildWheel") + _parts(sample, "Test") == [[], []]


def test_a_lock_pins_them_and_refuses_others(sample):
    sample.settings(test_command="pytest")
    sample.fake.on_build = lambda guest: _run(guest, "yum install swig", "yum install libyaml-devel")
    lock = tomllib.loads(sample.lock("--build").read_text())
    assert [it["name"] for it in lock["packages"]] == ["build-tools", "system-packages", "test-programs"]
    assert sample.build("--locked").status == 0
    assert sample.network.resolved == []

    sample.fake.on_build = lambda guest: _run(guest, "yum install gmp-devel")
    refusal = sample.build("--locked").refusal(2)
    assert "does not pin system-packages gmp" in refusal
    assert "truewheel lock --build" in refusal


def test_nothing_counts_as_installed_and_an_unknown_name_ends_the_job(sample):
    statuses = []

    def on_build(guest):
        statuses.extend(_run(guest, "yum list installed swig", "apk info -e swig", "yum --version", "dnf makecache"))
        _run(guest, "yum install nosuch-devel")

    sample.fake.on_build = on_build
    assert 'waive = ["package:nosuch-devel"]' in sample.build().refusal(2)
    assert statuses == [404, 404, 200, 200]


@pytest.mark.parametrize(
    ("hook", "is_called"),
    [("echo $(curl-config --libs) tests/curl/ x.curl", False), ("/usr/bin/curl -O x", True), ("cd x;wget y", True)],
)
def test_only_a_hook_that_calls_a_downloader_needs_their_toolchain(sample, hook, is_called):
    sample.settings(before_all=hook)
    assert ("downloaders" in sample.lock().read_text()) == is_called
