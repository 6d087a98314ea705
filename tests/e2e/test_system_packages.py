"""Hooks that call the system's package manager."""

import pytest

from support.project import module

_SCRIPT = """
    set -eu
    . /etc/os-release
    sed -i s/mirror/vault/ /etc/yum.repos.d/*.repo
    rpm --import KEY && ! rpm -q libyaml-devel || exit
    if command -v apk || which apk || apk --version; then exit 1; fi
    apk update && sudo apk add --no-cache gcc
    case $ID in
      almalinux) yum list installed libyaml-devel || sudo -E LANG=C yum install -y libyaml-devel patch ;;
    esac
    grep -q yaml_parser_t /usr/include/yaml.h && test -f /usr/lib64/libyaml.so && test -f /usr/include/stdio.h
"""
_CHECK = 'python -c "import sample; assert sample.answer() == 0" && patch --version && ! ldconfig -p | grep libyaml'


@pytest.fixture
def uses_yaml(project):
    project.write("native.c", module("yaml_get_version_string()[0] - '0'", prelude="#include <yaml.h>"))
    project.setup("libraries=['yaml'], include_dirs=['/usr/include'], library_dirs=['/usr/lib64']")
    project.write("prepare.sh", _SCRIPT)
    project.settings("cibuildwheel", before_all="sh prepare.sh", test_command=_CHECK)
    return project


def test_a_script_gets_a_library_and_the_tests_get_only_its_programs(uses_yaml):
    built = uses_yaml.build()
    assert built.status == 0, built.output
    assert [name for name in built.members if name.startswith("sample.libs/libyaml")]
    assert built.log.count("begins again, because yum installs patch, yaml") == 1


@pytest.mark.slow
def test_a_release_is_rebuilt_with_them_and_a_shell_has_them(uses_yaml):
    uses_yaml.write("MANIFEST.in", "include prepare.sh\n")
    uses_yaml.make_releasable()
    released = uses_yaml.release()
    assert released.status == 0, released.output
    assert "pkg:conda/yaml@" in next(uses_yaml.out.rglob("*provenance*")).read_text()
    verified = uses_yaml.truewheel("verify", uses_yaml.out, "--rebuild", "--sandbox", uses_yaml.sandbox)
    assert verified.status == 0, verified.output

    shell = uses_yaml.truewheel("shell", "--sandbox", uses_yaml.sandbox, "--", "sh prepare.sh", cwd=uses_yaml.folder)
    assert shell.status == 0, shell.output
