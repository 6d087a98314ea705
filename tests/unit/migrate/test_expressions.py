"""GitHub's expressions and matrices."""

import pytest

from truewheel.migrate.documents import parse_yaml
from truewheel.migrate.expressions import Partial, condition, evaluate, truth
from truewheel.migrate.model import Unreadable
from truewheel.migrate.strategy import combinations
from truewheel.migrate.unknown import shown, unknown

CONTEXTS = {
    "matrix": {
        "os": "Ubuntu-24.04",
        "pair": ["macos-15", "arm64"],
        "py": {"short-name": "cp312"},
        "n": 3.0,
        "off": False,
    },
    "github": Partial(
        "github", {"ref": f"refs/tags/v{unknown('the version')}", "labels": [{"name": "a"}, {"name": "b"}]}
    ),
}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("${{ matrix.pair[1] }}-${{matrix.py.short-name}}-${{ matrix['N'] }}", "arm64-cp312-3"),
        ("<${{ matrix.absent.deeper }}|${{ matrix.off }}>", "<|false>"),
        ("${{ matrix.absent || 'auto' }}", "auto"),
        ("${{ matrix.os == 'ubuntu-24.04' && 'yes' || 'no' }}", "yes"),
        ("${{ !matrix.off && matrix.n >= '3' }}", True),
        ("${{ matrix.off == 'false' }}", False),
        ("${{ matrix.absent == '' }}", True),
        ("${{ true || false && false }}", True),
        ("${{ format('{{{0}}}-''{1}''', matrix.n, '}}') }}", "{3}-'}}'"),
        ("${{ startsWith(matrix.os, 'UBUNTU') && endsWith(matrix.os, '04') }}", True),
        ("""${{ contains(fromJSON('["x86", "arm64"]'), matrix.pair[1]) }}""", True),
        ("${{ join(github.labels.*.name, '+') }}", "a+b"),
        ("""${{ fromJSON('{"a": [1]}') }}""", {"a": [1]}),
        ("${{ case(matrix.off, 'one', matrix.n == 3, 'two', 'three') }}", "two"),
    ],
)
def test_an_expression_has_the_value_that_github_gives_it(text, expected):
    assert evaluate(text, CONTEXTS) == expected


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("startsWith(github.ref, 'refs/tags/v')", True),
        ("startsWith(github.ref, 'refs/tags/v2')", None),
        ("github.ref == 'refs/heads/main'", False),
        ("contains(github.ref, 'rc')", None),
        ("github.actor == 'someone'", None),
        ("github.actor == 'someone' || true", True),
        ("github.actor == 'someone' && false", False),
        ("!(github.actor == 'someone')", None),
        ("github.repository == 'owner/name'", True),
        ("hashFiles('a') != ''", None),
        ("unbalanced(", None),
    ],
)
def test_a_condition_is_in_doubt_only_if_what_is_unknown_decides_it(text, expected):
    assert truth(condition(text, CONTEXTS)) is expected


def test_an_unknown_value_is_named():
    assert shown(evaluate("a ${{ github.sha }}", CONTEXTS)) == "a <github.sha>"


def test_include_extends_the_jobs_that_it_does_not_contradict_and_adds_the_rest():
    matrix = {
        "os": ["linux", "mac"],
        "py": [{"v": 12, "t": False}, {"v": 13, "t": True}],
        "exclude": [{"os": "mac", "py": {"v": 12}}],
        "include": [{"fast": 1}, {"os": "mac", "fast": 2}, {"os": "win"}, {"os": "win", "fast": 3}],
    }
    jobs = [(it["os"], it.get("py", {}).get("v"), it.get("fast")) for it in combinations(matrix)]
    assert jobs == [("linux", 12, 1), ("linux", 13, 1), ("mac", 13, 2), ("win", None, None), ("win", None, 3)]


def test_yaml_is_read_as_the_services_read_it():
    assert parse_yaml("on: [no, 010, 1:30, 2024-01-01, 3.12, ~]") == {
        "on": ["no", "010", "1:30", "2024-01-01", 3.12, None]
    }


@pytest.mark.parametrize("text", ["a: &a [*a]", "a: [", "a: !!python/name:os.system"])
def test_yaml_that_cannot_be_used_is_unreadable(text):
    with pytest.raises(Unreadable):
        parse_yaml(text)
