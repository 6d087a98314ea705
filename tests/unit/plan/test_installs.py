"""What a job gets for its commands' calls of yum, apt and apk."""

import json
import re
from collections import Counter

import pytest

from truewheel.errors import SettingsError
from truewheel.packages import managers, table
from truewheel.plan.commands import toolchain_variables


@pytest.fixture
def packages(plan):
    """Those of each part that the plan gives a hook."""

    def packages(command, key="before-all", more="", files=None):
        job = plan(f'[tool.truewheel]\n{key} = {json.dumps(command)}\ntest-command = "pytest"\n{more}', files)
        return {name: " ".join(spec.packages) for name, spec in (job.build_packages | job.test_packages).items()}

    return packages


def test_the_table_is_large_and_gives_each_name_and_file_to_one_package():
    assert len({row.packages[0] for row in table.rows() if row.packages}) > 200
    for field in ("names", "headers", "libs", "pc", "cmake", "bin"):
        counts = Counter(word for row in table.rows() for word in row.words[field])
        assert [word for word, count in counts.items() if count > 1] == []
    for row in table.rows():
        assert all(re.fullmatch(r"[a-z0-9][a-z0-9_-]*", package) for package in row.packages)
        spelt = [name for name in row.words["names"] if name in table.names()]
        assert [name for name in spelt if managers.look_up(name) != ([row], "")] == []


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("yum install -y libffi-devel || apk add --upgrade zlib-dev", "libffi"),
        ("dnf -y --enablerepo powertools install --setopt=tsflags=nodocs gmp-devel.x86_64", "gmp"),
        ("sudo -E apt-get update && DEBIAN_FRONTEND=noninteractive apt-get -o A=b install libyaml-dev:amd64", "yaml"),
        ("apk add --no-cache --virtual .deps yaml-dev@edge musl-dev build-base", "yaml"),
        ("/usr/bin/microdnf install \\\n  'zlib-devel' \\\r\n libffi-devel >/dev/null 2>&1 # swig", "libffi zlib"),
        ("yum install epel-release gcc perl-IPC-Cmd 'perl(Time::Piece)' python3-devel; yum install gmp-devel", "gmp"),
        ("yum install https://example.invalid/epel-release-latest-8.noarch.rpm libzstd-devel", "zstd"),
        ("yum install 'pkgconfig(yaml-0.1)' /usr/include/ffi.h && apk add so:libz.so.1", "libffi yaml zlib"),
        ("yum install gmp-devel-6.2.1-3.el8 libffi-devel-3", "gmp=6.2.1 libffi=3"),
        (
            "apt install libgmp-dev=2:6.2.1+dfsg1-1 && apk add 'yaml-dev>=0.2' zlib-dev=1.3-r0",
            "gmp=6.2.1 yaml>=0.2 zlib=1.3",
        ),
        ("apt install libboost-python-dev libusb-1.0-0-dev libfftw3-dev", "fftw libboost-devel libusb"),
        ("apt install libgmp10 libhiredis-dev re2 pcre2-libs", "gmp libhiredis pcre2 re2"),
        ("yum install libxslt-devel", "libxml2-devel libxslt zlib"),
    ],
)
def test_a_library_is_known_however_it_is_asked_for(packages, command, expected):
    assert packages(command) == {"system-packages": expected}


def test_a_glob_stands_for_the_packages_that_match():
    assert {row.packages[0] for row in managers.look_up("libyaml*")[0]} == {"yaml"}
    assert managers.look_up("nosuch*") == ([], "")


def test_the_tests_get_the_programs_of_a_build_and_not_its_libraries_or_compilers(packages):
    assert packages("yum install swig git gcc-c++ eigen3-devel libyaml-devel") == {
        "system-packages": "yaml",
        "header-packages": "eigen",
        "build-tools": "swig",
        "test-programs": "git swig",
    }


def test_the_tests_get_all_that_they_ask_for_themselves(packages):
    assert packages("yum install gcc gdb libyaml", "before-test") == {"test-programs": "gcc gdb", "test-tools": "yaml"}


def test_bindgen_is_told_where_libclang_is(plan):
    job = plan('[tool.truewheel]\nbefore-all = "yum install clang-devel"')
    assert toolchain_variables(job)["LIBCLANG_PATH"] == "/opt/truewheel/build-tools/lib"
    assert "LIBCLANG_PATH" not in toolchain_variables(plan())


def test_a_group_stands_for_its_members(packages):
    expected = "autoconf automake bison flex libtool"
    for command in ('yum groupinstall -y "Development Tools"', "dnf group install development", "dnf in @development"):
        assert packages(command)["build-tools"] == expected


def test_a_compiler_selects_its_language_unless_the_settings_name_the_languages(plan):
    hook = '[tool.truewheel]\nbefore-all = "yum install -y gcc-gfortran"\n'
    assert list(plan(hook).language_versions) == ["fortran"]
    assert not plan(hook).build_packages
    assert not plan(f"{hook}languages = []").language_versions


def test_a_version_in_the_settings_wins_over_the_hook_s(packages):
    assert packages("yum install gmp-devel-6.1", more='system-packages = ["gmp>=6.3"]') == {
        "system-packages": "gmp>=6.3"
    }


@pytest.mark.parametrize(
    "command",
    [
        "command -v swig || yum install nosuch",
        "command -v swig ||\n  yum install nosuch",
        '[ "$X" = 1 ] && yum install nosuch; true',
        "if false; then\n  yum install nosuch\nfi",
        "f() {\n  yum install nosuch\n}",
        "cat <<END\nyum install nosuch\nEND",
        "echo 'a;\nyum install nosuch' # ; yum install nosuch",
        "yum install $NAMES nosuch",
        "yum list installed x && yum install nosuch; yum update nosuch; yum remove nosuch; yum-config-manager -x",
        "echo 'unclosed",
    ],
)
def test_what_may_not_run_is_not_read_ahead(packages, command):
    assert packages(command) == {}


def test_scripts_are_read_ahead(packages):
    files = {"ci/all.sh": "#!/bin/sh\nset -eu\n. ci/more.sh\nbash ci/all.sh\n", "ci/more.sh": "yum install gmp-devel\n"}
    assert packages("bash -ex {project}/ci/all.sh", files=files) == {"system-packages": "gmp"}
    assert packages("cd elsewhere; sh ci/more.sh", files=files) == {}


def test_an_unknown_name_is_refused_even_where_the_hook_would_go_on_and_can_be_waived(packages):
    command = "yum install gmp-devel libyml-devel own.rpm || true"
    with pytest.raises(SettingsError) as caught:
        packages(command)
    assert "'before-all': yum is asked for libyml-devel, own.rpm," in caught.value.message
    assert re.match(r"did you mean libyaml-devel\? .*'system-packages'", caught.value.hint)
    waiver = caught.value.hint.rpartition("with ")[2]
    assert packages(command, more=waiver) == {"system-packages": "gmp"}


def test_a_command_that_cannot_be_met_is_refused(packages):
    with pytest.raises(SettingsError, match="`apt-get build-dep numpy` is not a command"):
        packages("apt-get build-dep numpy")


def test_the_tests_hooks_do_not_matter_when_no_tests_run(plan):
    assert not plan('[tool.truewheel]\nbefore-test = "yum install nosuch"\ntest-command = "x"', tests=False).installs
