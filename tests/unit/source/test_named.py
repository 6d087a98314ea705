"""The files that a build's commands name."""

import pytest

from truewheel.source.named import named_files

_FILES = {
    "ci/deps.sh": '# see docs/a.md\n. "$(dirname "$0")/versions.env"\nbash ci/deps.sh',
    **dict.fromkeys(("ci/versions.env", "docs/a.md", "deps/Makefile", "tools/prepare.py", "python/needs.txt"), ""),
}


@pytest.mark.parametrize(
    ("command", "named"),
    [
        ("bash ./ci/deps.sh", "ci/deps.sh ci/versions.env"),
        ("python {project}\\tools\\prepare.py", "tools/prepare.py"),
        ("python -m tools.prepare", "tools/prepare.py"),
        ("pip install -r {package}/needs.txt", "python/needs.txt"),
        ("cd deps && make", "deps deps/Makefile"),
        ("PKG_CONFIG_PATH=$PWD/deps", "deps"),
        ("yum install docs tools && curl https://example.test/ci/deps.sh", ""),
    ],
)
def test_what_a_command_names(write, command, named):
    top = write(_FILES)
    assert named_files([command], top, top / "python") == {top / it for it in named.split()}
