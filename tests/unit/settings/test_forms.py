"""Each kind of setting, in the forms that people type."""

import shlex
import subprocess
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from truewheel.errors import SettingsError
from truewheel.files import read_toml
from truewheel.settings.kinds import merge_assignments
from truewheel.settings.layers import parse_layer
from truewheel.settings.model import KEYS

quick = settings(derandomize=True, database=None, deadline=None, max_examples=60)


def parse(text):
    Path("mine.toml").write_bytes(text if isinstance(text, bytes) else text.encode())
    return parse_layer("mine.toml", read_toml(Path("mine.toml"))).values


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ('python = "3.12"', ("3.12",)),
        ("python = 3.10", ("3.10",)),
        ('python = [3.10, "3.14t"]', ("3.10", "3.14t")),
        ('python = "3.12, 3.13 3.14"', ("3.12", "3.13", "3.14")),
        ('python = ["cp312", "py313", "Python3.11", "314t"]', ("3.12", "3.13", "3.11", "3.14t")),
        ('python = "all"', ("all",)),
        ("glibc = 2.28", "2.28"),
        ('glibc = "2.17"', "2.17"),
        ("optimization = 2", "2"),
        ('optimization = "s"', "s"),
        ("strip = false", False),
        ('label = "fast2"', ("fast2",)),
        ('skip = "cp310-*  cp311-*"', ("cp310-*", "cp311-*")),
        ('skip = "cp310-*, cp311-*,cp312-*"', ("cp310-*", "cp311-*", "cp312-*")),
        ('skip = ["cp3{10,11}-*", "*t-*"]', ("cp3{10,11}-*", "*t-*")),
        ('cflags = "-O2 -g"', ("-O2", "-g")),
        ('cflags = ["-O2 -g", "-Wall", ""]', ("-O2", "-g", "-Wall")),
        ("cflags = \"-DGREETING='good day' -g\"", ("-DGREETING=good day", "-g")),
        ("cflags = ['-DGREETING=\"good day\"', '-Imy headers']", ('-DGREETING="good day"', "-Imy headers")),
        ('cflags = ["-DA=1 -DB=2"]', ("-DA=1", "-DB=2")),
        ('cflags = ["-isystem", "my headers"]', ("-isystem", "my headers")),
        ("cflags = ['-D', 'NAME=\"x\"']", ("-D", 'NAME="x"')),
        ("cflags = ['-Wp,-DNAME=\"x\"']", ('-Wp,-DNAME="x"',)),
        ("ldflags = '-Wl,-rpath,$ORIGIN'", ("-Wl,-rpath,$ORIGIN",)),
        ('system-packages = ["zlib >=1.2,<2", "libpng"]', ("zlib >=1.2,<2", "libpng")),
        ('system-packages = "zlib>=1.2,<2 libpng"', ("zlib>=1.2,<2", "libpng")),
        ('system-packages = "zlib, libpng,gmp"', ("zlib", "libpng", "gmp")),
        ('system-packages = "zlib >= 1.2, <2, libpng 1.6.* 7zip"', ("zlib >= 1.2, <2", "libpng 1.6.*", "7zip")),
        ('system-packages = ""', ()),
        ('test-requires = "pytest numpy>=2"', ("pytest", "numpy>=2")),
        ('test-requires = "pytest >= 8"', ("pytest >= 8",)),
        ("test-requires = \"tomli; python_version < '3.11'\"", ("tomli; python_version < '3.11'",)),
        ('test-requires = "-r tests.txt"', ("-r", "tests.txt")),
        ('test-extras = "test, docs"', ("test", "docs")),
        ('test-sources = ["tests", "my data"]', ("tests", "my data")),
        ("test-sources = \"tests 'my data'\"", ("tests", "my data")),
        ('before-build = ["make clean", "make"]', "make clean && make"),
        ('before-build = ["""\nmake clean\n""", "", "make"]', "make clean && make"),
        ('before-build = """\ncd lib\nmake\n"""', "cd lib\nmake"),
        ("before-build = []", ""),
        ('environment = {A = "x y", B = 2, C = 1.10}', (("A", '"x y"'), ("B", '"2"'), ("C", '"1.10"'))),
        ("environment = 'A=1 B=\"$A $(date)\" C='", (("A", "1"), ("B", '"$A $(date)"'), ("C", ""))),
        ('environment = """\nA=1\nB=2\n"""', (("A", "1"), ("B", "2"))),
        ("environment = {}", ()),
        ('config-settings = {"a.b" = true, n = 2, l = ["-x", 1]}', {"a.b": "true", "n": "2", "l": ["-x", "1"]}),
        ("config-settings = \"a=1 a=2 b='x y' c\"", {"a": ["1", "2"], "b": "x y", "c": ""}),
    ],
)
def test_accepted_form(line, expected):
    assert parse(line) == {line.split()[0]: expected}


@pytest.mark.parametrize(
    ("line", "message", "hint"),
    [
        ('test-comand = "x"', "unknown setting 'test-comand'", "'test-command'"),
        ('test_command = "x"', "unknown setting 'test_command'", "'test-command'"),
        ('CFLAGS = "-g"', "unknown setting 'CFLAGS'", "'cflags'"),
        ("zzz = 1", "unknown setting 'zzz'", "before-build"),
        ("[tool.truewheel]\nstrip = true", "unknown setting 'tool'", "top level"),
        ('cpu = "AVX2"', "'cpu': 'AVX2' is not valid", "'avx2'"),
        ('glibc = "2_28"', "'glibc': '2_28' is not valid", "'2.28'"),
        ("optimization = true", "'optimization' must be", ""),
        ('strip = "no"', "'strip' must be true or false", ""),
        ("python = 3.1", "'python': there is no Python '3.1'", "3.10"),
        ('python = "pypy3.10"', "'python': there is no Python", "3.14t"),
        ('label = "my build"', "'label': 'my build' cannot be part of a version", "lower-case"),
        ("cflags = [1]", "'cflags' must be a list of flags", ""),
        ('cflags = "-DA=\'b"', "'cflags': cannot split", ""),
        ('test-sources = ["../secrets"]', "'test-sources': '../secrets' is outside the project", "relative"),
        ('include-ignored = "/etc"', "'include-ignored': '/etc' is outside the project", "relative"),
        ('environment = ["A=1"]', "'environment' must be a table", ""),
        ('environment = "export A=1"', "'environment': 'export' is not", ""),
        ('environment = "A=1; rm x"', "'environment': cannot read", ""),
        ("environment = {A = 'say \"hi'}", "'environment': cannot read", ""),
        ('environment = {"MY-NAME" = "x"}', "'environment': 'MY-NAME' is not", ""),
        ("config-settings = {cmake.args = '-G'}", "'config-settings' must be", "needs quotes"),
        ('config-settings = "a=\'b"', "'config-settings': cannot split", ""),
        ("description = 2020-01-01", "'description' must be text", ""),
    ],
)
def test_an_error_names_the_file_the_key_and_the_fix(line, message, hint):
    with pytest.raises(SettingsError) as caught:
        parse(line)
    assert caught.value.message.startswith(f"mine.toml: {message}")
    assert hint in caught.value.hint
    assert caught.value.exit_status == 2


def test_a_file_saved_on_windows_puts_no_carriage_return_into_a_command():
    text = b'\xef\xbb\xbfbefore-build = """\r\ncd caf\xc3\xa9\r\nmake\r\n"""\r\nstrip = false\r\n'
    assert parse(text) == {"before-build": "cd café\nmake", "strip": False}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("strip = true".encode("utf-16"), "mine.toml is not UTF-8"),
        (b"strip = true\nlabel = fast\n", "mine.toml is not valid TOML: .*line 2"),
    ],
)
def test_an_unreadable_file_is_named(content, message):
    with pytest.raises(SettingsError, match=message):
        parse(content)


@quick
@given(st.lists(st.text("-DIab= '\"\\$", min_size=1, max_size=6), max_size=4))
def test_flags_quoted_for_a_shell_come_back_unchanged(flags):
    assert parse_layer("x", {"cflags": shlex.join(flags)}).values["cflags"] == tuple(flags)


_TEXT = st.lists(st.sampled_from([*"A= '\"\\$(){}`;#\n<,é", "$((", "A=", "<<", "if ", "3.12"]), max_size=6).map("".join)
_VALUE = _TEXT | st.integers() | st.lists(_TEXT, max_size=2) | st.dictionaries(_TEXT | st.just("A"), _TEXT, max_size=2)


@settings(quick, max_examples=150)
@given(_VALUE)
def test_any_value_is_either_read_or_refused_by_name(value):
    for key in KEYS:
        try:
            outcome = list(parse_layer("x", {key: value}).values)[-1]
        except SettingsError as error:
            outcome = error.message.split("'")[1]
        assert outcome == key


_ASSIGNMENTS = st.lists(
    st.tuples(st.sampled_from(["A", "B", "AB"]), st.sampled_from(["1", "2", '"$A."', "${B}x", "$AB", "${A:-none}"])),
    max_size=4,
).map(tuple)


@quick
@given(_ASSIGNMENTS, _ASSIGNMENTS)
def test_merging_environments_changes_nothing_that_a_shell_would_see(old, new):
    def script(assignments):
        return "(" + "".join(f"{name}={word}; " for name, word in assignments) + 'echo "$A|$B|$AB")\n'

    both = script(old + new) + script(merge_assignments(old, new))
    in_full, merged = subprocess.check_output(["/bin/sh", "-c", both], env={}).splitlines()
    assert merged == in_full


@pytest.mark.parametrize(
    ("line", "name"), [('cpu =\xa0"avx"', "no-break space"), ("cpu = \u201cavx\u201d", "quotation mark")]
)
def test_a_character_from_a_web_page_is_named(cli, line, name):
    Path("pasted.toml").write_text(f"strip = true\n{line}\n", encoding="utf-8")
    assert name in cli("configs", "pasted.toml").err
