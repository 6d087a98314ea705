"""Builds that download, from servers of the test's own."""

import hashlib
import tomllib

import pytest

from support.downloads import Site, Upstream
from support.project import module
from support.servers import serving

_CHECK = 'python -c "import sample; assert sample.answer() == {}"'
_CLIENTS = """
import http.server, ssl, subprocess, sys, threading, urllib.error, urllib.request
from pip._vendor import certifi, requests

plain, secure = sys.argv[1:]
read = lambda url, **options: urllib.request.urlopen(url, **options).read()
strict = ssl.create_default_context(cafile=certifi.where())
strict.verify_flags |= ssl.VERIFY_X509_STRICT
assert read(f"{secure}/data") == read(f"{secure}/data", context=strict) == b"0123456789"
assert requests.get(f"{secure}/data").text == "0123456789"
assert requests.head(f"{secure}/data").headers["Content-Length"] == "10"
assert requests.get(f"{plain}/absent").status_code == 404
direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
assert direct.open(f"{plain}/moved").read() == direct.open(f"{secure}/data").read()

unlisted = f"{plain}/data".replace("127.0.0.1", "localhost")
for get, failure in ((read, urllib.error.URLError), (requests.get, requests.ConnectionError)):
    try:
        get(unlisted)
    except failure:
        continue
    sys.exit("it was served")
assert subprocess.run(["curl", "-s", unlisted]).returncode

own = http.server.HTTPServer(("127.0.0.1", 0), http.server.SimpleHTTPRequestHandler)
threading.Thread(target=own.serve_forever, daemon=True).start()
assert b"answer" in read(f"http://localhost:{own.server_port}/native.c")
"""


@pytest.fixture
def plain(tmp_path):
    with serving(Site(tmp_path / "plain")) as site:
        yield site


@pytest.fixture
def secure(tmp_path):
    with serving(Site(tmp_path / "secure", secure=True)) as site:
        yield site


def test_each_client_gets_pinned_files_from_listed_hosts(project, plain, secure):
    header, data = plain.put("answer.h", "#define ANSWER 1\n"), secure.put("data", "0123456789")
    plain.redirect("moved", data)
    secure.answers["/get"] = 200, {"Content-Disposition": 'attachment; filename="named.txt"'}, b"named"
    project.write("native.c", module("ANSWER", prelude='#include "answer.h"'))
    project.write("clients.py", _CLIENTS)
    hook = [
        f"curl -fsSLO {header}",
        f"test $(curl -sS -r 2-4 {data}) = 234",
        f"wget -q --content-disposition {secure.url}/get && test -s named.txt",
        f"python clients.py {plain.url} {secure.url}",
    ]
    project.settings(download_hosts=[plain.host, secure.host], before_all=hook, test_command=_CHECK.format(1))
    text = project.lock(env=secure.variables).read_text()
    pins = {pin.get("file"): pin.get("sha256") for it in tomllib.loads(text)["served"] for pin in it["pins"]}
    assert pins["answer.h"] == hashlib.sha256(b"#define ANSWER 1\n").hexdigest()
    assert "localhost" not in text
    assert "127.0.0.1" not in text
    assert [path for _, path, _ in plain.requests] == ["/answer.h", "/absent", "/moved"]

    plain.put("answer.h", "#define ANSWER 2\n")
    built = project.build("--locked", "--offline")
    assert built.status == 0, built.output
    assert len(plain.requests) == 3
    assert "begins again" not in built.log
    assert "went on without a download" in built.output


@pytest.mark.slow
def test_a_named_host_is_reached_with_or_without_the_sandboxs_proxy(project, plain):
    plain.put("answer.h", "#define ANSWER 1\n")
    url = "http://files.test/answer.h"
    project.write("native.c", module("ANSWER", prelude='#include "answer.h"'))
    direct = f"it.build_opener(it.ProxyHandler({{}})).open('{url}').read()"
    same = f"import urllib.request as it; assert {direct} == it.urlopen('{url}').read()"
    hook = [f'python -c "{same}"', f"curl -fsSO {url}"]
    project.settings(download_hosts=["files.test"], before_all=hook, test_command=_CHECK.format(1))
    built = project.build(env={"http_proxy": plain.url})
    assert built.status == 0, built.output
    assert [path for _, path, _ in plain.requests] == [url]


def test_by_default_the_error_names_the_address_and_the_line_to_add(project, plain):
    direct = f"import urllib.request as it; it.build_opener(it.ProxyHandler({{}})).open('{plain.url}/direct.h')"
    project.write("get.sh", f'python -c "{direct}"\ncurl -sSO {plain.url}/answer.h?token=hunter2hunter2\n')
    project.settings(before_build="sh get.sh")
    refused = project.build()
    assert refused.status == 1
    assert f"{plain.url}/direct.h is not on a host" in refused.output
    assert f"{plain.url}/answer.h?*** is not on a host" in refused.output
    assert f'download-hosts = ["{plain.host}"]' in refused.output
    assert "hunter2" not in refused.output + refused.log
    assert not plain.requests


@pytest.mark.slow
def test_git_gets_the_pinned_commits(project, plain, secure):
    smart, dumb = Upstream(secure), Upstream(plain, "dumb")
    inner = dumb.commit({"inner": "1"}, tag="v1")
    dumb.commit({"inner": "2"})
    first = smart.commit({"answer": "1"})
    smart.git("update-index", "--add", "--cacheinfo", f"160000,{inner},part")
    smart.commit({"answer": "2", ".gitmodules": f'[submodule "part"]\npath = part\nurl = {dumb.url}\n'}, tag="v1")
    smart.commit({"answer": "3"}, tag="v1.1")
    smart.commit({"answer": "4"})
    script = f"""
        set -ex
        cd /tmp
        git clone -q --depth 1 --branch v1 --recurse-submodules --shallow-submodules {smart.url} tag
        test "$(cat tag/answer tag/part/inner) $(git -C tag describe) $(git -C tag rev-list --count HEAD)" = "21 v1 1"
        git clone -q {smart.url} whole
        test $(cat whole/answer) = 4
        git -C whole describe | grep v1.1-1-
        git -C whole checkout -q {first}
        git init -q one && cd one && git fetch -q --depth 1 {smart.url} {first} && git checkout -q FETCH_HEAD
        test $(cat answer) = 1
        cd ../tag && git fetch -q --unshallow && test $(git rev-list --count HEAD) = 2
    """
    project.write("clone.sh", script)
    project.settings(download_hosts=[plain.host, secure.host], before_all="sh clone.sh")
    built = project.build(env=secure.variables)
    assert built.status == 0, built.output
    assert "begins again" not in built.log

    smart.commit({"answer": "5"}, tag="v1")
    plain.requests.clear(), secure.requests.clear()
    again = project.build("--offline")
    assert again.status == 0, again.output
    assert not plain.requests + secure.requests


def _uses_meson_and_cmake(project, site):
    """Each gets an archive and a repository, which add up to 15."""
    urls = {}
    for name, number in {"one": 1, "two": 2, "four": 4, "eight": 8}.items():
        build = f"project('{name}')\ndep = declare_dependency(include_directories: '.')\n"
        upstream = Upstream(site, f"{name}.git")
        commit = upstream.commit({f"{name}.h": f"#define {name.upper()} {number}\n", "meson.build": build}, tag="v1")
        upstream.commit({f"{name}.h": "#error not this one\n"})
        upstream.git("archive", f"--prefix={name}/", "-o", archive := site.folder / f"{name}.tar.gz", "v1")
        urls[name] = (
            f"{site.url}/{archive.name}",
            hashlib.sha256(archive.read_bytes()).hexdigest(),
            upstream.url,
            commit,
        )
    one, two, four, eight = urls.values()
    wrap = f"[wrap-file]\ndirectory = one\nsource_url = {one[0]}\nsource_filename = one.tar.gz\nsource_hash = {one[1]}"
    project.write("subprojects/one.wrap", wrap)
    project.write("subprojects/two.wrap", f"[wrap-git]\nurl = {two[2]}\nrevision = {two[3]}\ndepth = 1")
    cmake = f"""
        cmake_minimum_required(VERSION 3.26)
        project(parts NONE)
        include(FetchContent)
        FetchContent_Declare(four URL {four[0]} URL_HASH SHA256={four[1]})
        FetchContent_Declare(eight GIT_REPOSITORY {eight[2]} GIT_TAG v1 GIT_SHALLOW TRUE)
        FetchContent_MakeAvailable(four eight)
        file(COPY ${{four_SOURCE_DIR}}/four.h ${{eight_SOURCE_DIR}}/eight.h DESTINATION /usr/local/include)
    """
    project.write("parts/CMakeLists.txt", cmake)
    meson = """
        project('sample', 'c')
        python = import('python').find_installation(pure: false)
        python.install_sources('sample/__init__.py', subdir: 'sample')
        parts = [subproject('one').get_variable('dep'), subproject('two').get_variable('dep')]
        python.extension_module('_native', 'native.c', dependencies: parts, install: true, subdir: 'sample')
    """
    project.write("meson.build", meson)
    project.write(
        "native.c", module("ONE + TWO + FOUR + EIGHT", prelude="".join(f"#include <{it}.h>\n" for it in urls))
    )
    project.pyproject["build-system"] = {"requires": ["meson-python"], "build-backend": "mesonpy"}
    hook = "cmake -S parts -B /tmp/parts"
    project.settings(download_hosts=site.host, before_all=hook, test_command=_CHECK.format(15))
    return urls


@pytest.mark.slow
def test_a_release_records_what_meson_and_cmake_fetch(project, secure):
    urls = _uses_meson_and_cmake(project, secure)
    project.pyproject["project"]["license-files"] = ["LICENSE"]
    project.save()
    project.make_releasable()
    released = project.release(env=secure.variables)
    assert released.status == 0, released.output
    digests = project.released_dependencies()
    assert digests["one.tar.gz"] == {"sha256": urls["one"][1]}
    assert digests["four.tar.gz"] == {"sha256": urls["four"][1]}
    assert digests["two.git refs/tags/v1"] == {"gitCommit": urls["two"][3]}
    assert digests["eight.git refs/tags/v1"] == {"gitCommit": urls["eight"][3]}
