"""Mirrors that stall, drop connections, garble or refuse."""

import shutil
from pathlib import Path

import pytest

from support.command import truewheel
from support.index import Index
from support.marks import slow
from truewheel.files import sha256_of

_CAUSES = {"stall": "timed out", "drop": "", 404: "404", 503: "503"}
_IMPATIENT = {"TRUEWHEEL_HTTP_TIMEOUT": "1"}


@pytest.mark.parametrize("fault", ["drop", *slow("stall", 404, 503)])
def test_a_conda_mirror(site, mirror, fault):
    site.forget("prefixes/base-*")
    mirror.fault, mirror.target = fault, "/which-"
    env = {"TRUEWHEEL_CONDA_MIRROR": mirror.url.replace("//", "//user:hush@"), "TRUEWHEEL_HTTP_TIMEOUT": "3"}
    refusal = site.build(env=env).refusal(3)
    assert "cannot install" in refusal
    assert _CAUSES[fault] in refusal
    assert "TRUEWHEEL_CONDA_MIRROR" in refusal
    assert "hush" not in refusal
    assert mirror.struck == (1 if fault == 404 else 3)

    # One more fault, and the same run gets over it.
    mirror.times = mirror.struck + (fault != 404)
    site.assert_recovers(env)
    assert mirror.struck == mirror.times


@pytest.mark.slow
def test_a_conda_mirror_that_sends_other_bytes(site, mirror):
    site.forget("prefixes/base-*")
    mirror.fault, mirror.target = "garble", "/which-"
    assert "does not have the SHA-256" in site.build(env={"TRUEWHEEL_CONDA_MIRROR": mirror.url}).refusal(2)
    site.assert_recovers()


@pytest.mark.parametrize("fault", [503, *slow("stall")])
def test_conda_forges_index(site, mirror, fault):
    site.project.settings(header_packages=["dlpack"])
    mirror.fault, env = fault, {"TRUEWHEEL_CONDA_MIRROR": mirror.url, **_IMPATIENT}
    assert "cannot read conda-forge's index" in site.build(env=env).refusal(3)
    mirror.fault = 503
    assert "cannot reach conda-forge" in truewheel("doctor", env=site.env | env).output


@pytest.mark.slow
@pytest.mark.parametrize("fault", [404, "stall", "drop", 503])
def test_a_package_index(site, mirror, tmp_path, fault):
    index = Index(tmp_path / "index")
    wheel = shutil.copy(index.wheel("helper_of_this_test", "1.0"), mirror.folder)
    site.project.settings(build_requires=["helper_of_this_test"])
    site.unshare()
    site.project.lock(env=site.env | index.variables)
    site.forget(f"downloads/{sha256_of(Path(wheel))}", "environments/*")
    mirror.fault, mirror.target = fault, ".whl"
    env = {"UV_FIND_LINKS": f"{mirror.url}/links/", "TRUEWHEEL_HTTP_TIMEOUT": "3"}
    refusal = site.build(env=env).refusal(3)
    assert "cannot download helper_of_this_test-1.0-py3-none-any.whl" in refusal
    assert _CAUSES[fault] in refusal
    assert mirror.struck == (1 if fault == 404 else 3)
    mirror.times = mirror.struck + 2 * (fault != 404)
    assert site.build(env=env).evaluate() == 7


@pytest.mark.slow
def test_an_index_that_redirects_and_a_users_own_settings_for_uv(site, mirror, tmp_path):
    shutil.copy(Index(tmp_path / "index").wheel("helper_of_this_test", "1.0"), mirror.folder)
    site.project.settings(build_requires=["helper_of_this_test"])
    env = {"UV_FIND_LINKS": f"{mirror.url}/moved/links/", "UV_OFFLINE": "1", "UV_WORKING_DIR": tmp_path}
    assert site.build(env=env | {"UV_INSECURE_HOST": mirror.url}).evaluate() == 7


@pytest.mark.slow
@pytest.mark.parametrize("fault", ["stall", 503])
def test_a_package_index_while_resolving(site, mirror, fault):
    site.project.settings(build_requires=["helper_of_this_test"])
    mirror.fault = fault
    env = {"UV_DEFAULT_INDEX": f"{mirror.url}/simple/", "UV_FIND_LINKS": f"{mirror.url}/links/", **_IMPATIENT}
    (mirror.folder / "helper_of_this_test-1.0.tar.gz").touch()
    assert "cannot look up " in site.build(env=env).refusal(3)
    assert mirror.struck <= 6
