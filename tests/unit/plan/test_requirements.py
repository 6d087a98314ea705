"""The Python packages that a job needs."""

import pytest

from truewheel.errors import SettingsError
from truewheel.locks.model import Requirements
from truewheel.plan.jobs import plan_jobs
from truewheel.plan.requirements import add_wheel_requirements
from truewheel.source.project import open_project

TESTED = '[tool.truewheel]\ntest-command = "pytest"\n'
METADATA = """\
Name: My.Demo
Requires-Dist: NumPy (>=1.20)
Requires-Dist: tomli; python_version < "3.11"
Requires-Dist: pytest; extra == "unit-test"
Requires-Dist: colorama; extra == "unit-test" and os_name == "nt"
Requires-Dist: sphinx; extra == "docs"
Requires-Dist: my_demo[docs,all]; extra == "all"

Requires-Dist: only-in-the-description
"""


def test_a_project_without_a_build_system_gets_the_legacy_setuptools(plan):
    job = plan()
    assert (job.backend, job.build_needs.requirements) == ("setuptools.build_meta:__legacy__", ("setuptools>=40.8.0",))


def test_equal_needs_get_one_spelling(plan):
    job = plan("""
        [build-system]
        requires = ["Foo_Bar [b, A] <2, >=1", "cython"]
        [tool.truewheel]
        build-requires = ["Cython", "foo.bar[a,b]>=1,<2"]
    """)
    assert job.build_needs.requirements == ("cython", "foo-bar[a,b]<2,>=1")


@pytest.mark.parametrize(
    ("marker", "on_310", "on_314t"),
    [
        ("python_version < '3.11'", True, False),
        ("python_version == '3.14'", False, True),
        ("python_full_version >= '3.10.2'", True, True),
        ("sys_platform == 'linux' and platform_machine == 'x86_64'", True, True),
        ("platform_python_implementation == 'PyPy' or os_name == 'nt'", False, False),
        ("sys_platform == 'darwin' and platform_release >= '20.0'", False, False),
    ],
)
def test_markers_are_those_of_the_jobs_python(plan, marker, on_310, on_314t):
    pyproject = f'[build-system]\nrequires = ["a; {marker}"]'
    assert plan(pyproject, python="3.10").build_needs.requirements == ("a",) * on_310
    assert plan(pyproject, python="3.14t").build_needs.requirements == ("a",) * on_314t


@pytest.mark.parametrize(
    "value",
    [
        '"-r my/tests.txt"',
        '["-r", "{project}/my/tests.txt"]',
        '["-r {package}/my/tests.txt"]',
        '["-rmy/tests.txt"]',
        '"--requirement=/project/my/tests.txt"',
    ],
)
def test_a_requirements_file_is_read_as_pip_reads_it(plan, value):
    files = {
        "my/tests.txt": b"\xef\xbb\xbf# it's a comment\r\n\r\npytest==8.0 \\\r\n  --hash=sha256:00 \\\r\n"
        b"  --hash=sha256:11\r\n-r base.txt\r\n-c ../limits.txt\r\n--pre\r\n",
        "my/base.txt": "numpy  # why\npywin32; os_name == 'nt'\n-r tests.txt\n--index-url https://example.invalid/\n",
        "limits.txt": "numpy<3\nold<1; python_version < '3'",
    }
    job = plan(f"{TESTED}test-requires = {value}", files)
    assert job.test_needs == Requirements("3.12", "x86_64", ("numpy", "pytest==8.0"), ("numpy<3",), prereleases=True)
    assert [note.split()[-3] for note in job.notes] == ["--hash"]
    assert [index.url for index in job.indexes] == ["https://example.invalid/"]


@pytest.mark.parametrize("value", ["pins.txt", "$(pwd)/pins.txt", "/project/pins.txt"])
def test_pips_variable_for_constraints_is_honoured(plan, value):
    job = plan(f'[tool.cibuildwheel.environment]\nPIP_CONSTRAINT = "{value}"', {"pins.txt": "cython==3.1"})
    assert job.build_needs.constraints == ("cython==3.1",)
    assert "PIP_CONSTRAINT" not in str(job.notes)


@pytest.mark.parametrize(
    ("variables", "in_build", "in_tests"),
    [
        ('environment = "PIP_CONSTRAINT={project}/a.txt"', ("a<1",), ("a<1",)),
        ('environment = "UV_BUILD_CONSTRAINT=file:///project/a.txt"', ("a<1",), ()),
        ('test-environment = "UV_CONSTRAINT=a.txt"', (), ("a<1",)),
        ('environment = "PIP_CONSTRAINT=a.txt"\ntest-environment = "PIP_CONSTRAINT=b.txt"', ("a<1",), ("b<1",)),
        ('environment = "PIP_CONSTRAINT=a.txt"\ntest-environment = "PIP_CONSTRAINT="', ("a<1",), ()),
        ("""environment = 'B=$PWD/b.txt PIP_CONSTRAINT="$PIP_CONSTRAINT a.txt $B"'""", ("a<1", "b<1"), ("a<1", "b<1")),
    ],
)
def test_constraints_reach_the_requirements_that_they_would_under_pip(plan, variables, in_build, in_tests):
    job = plan(f"[tool.cibuildwheel]\n{variables}\n{TESTED}", {"a.txt": "a<1", "b.txt": "b<1"})
    assert (job.build_needs.constraints, job.test_needs.constraints) == (in_build, in_tests)


@pytest.mark.parametrize(
    "file", ["missing.txt", "https://me:hush@a.invalid/pins.txt?hush", "https://c.invalid/hush/pins.txt"]
)
def test_constraints_that_cannot_be_read_are_refused(plan, file):
    with pytest.raises(SettingsError, match="PIP_CONSTRAINT") as caught:
        plan(f'[tool.cibuildwheel.environment]\nPIP_CONSTRAINT = "{file}"')
    assert "hush" not in caught.value.message


def test_a_wish_for_wheels_is_kept(plan):
    theirs = '[tool.cibuildwheel.environment]\nPIP_PREFER_BINARY = "1"\n'
    job = plan(f'{theirs}{TESTED}test-requires = ["--only-binary A_b,:all:"]')
    assert (job.build_needs.prefer_binary, job.test_needs.only_binary) == (True, (":all:", "a-b"))


def test_a_projects_indexes_are_read_without_the_hosts_variables(plan, monkeypatch):
    monkeypatch.setenv("TOKEN", "hush")
    job = plan(
        """
        [tool.uv]
        index = [{name = "own", url = "https://a.invalid/", explicit = true}]
        sources = {A_b = [{index = "other", marker = "os_name == 'nt'"}, {index = "own"}]}
        find-links = ["/etc"]
        [tool.cibuildwheel.environment]
        PIP_EXTRA_INDEX_URL = "https://me:$TOKEN@b.invalid/"
        """
    )
    assert [(it.url, it.packages) for it in job.indexes] == [
        ("https://a.invalid/", ("a-b",)),
        ("https://b.invalid/", ()),
    ]


def test_a_uv_toml_above_the_project_counts(plan, write):
    folder = write({"uv.toml": 'extra-index-url = ["wheels"]'}, ".")
    assert [index.path for index in plan("").indexes] == [folder / "wheels"]


def test_a_config_can_get_past_an_address(plan):
    theirs = '[tool.cibuildwheel]\ntest-requires = ["a @ git+https://example.invalid/a", "./plugins/b"]\n'
    job = plan(f'{theirs}{TESTED}test-requires = "A>1"')
    assert job.test_needs.requirements == ("a>1",)
    assert "'./plugins/b' is left out" in job.notes[0]


def test_dependency_groups_include_each_other(plan):
    groups = '[dependency-groups]\nbase = ["pytest"]\nMore_Tests = ["hypothesis", {include-group = "base"}]\n'
    assert plan(f'{groups}{TESTED}test-groups = "more-tests"').test_needs.requirements == ("hypothesis", "pytest")


@pytest.mark.parametrize(
    ("pyproject", "message"),
    [
        ('[build-system]\nrequires = "setuptools"', "'build-system.requires' must be a list"),
        ('[build-system]\nrequires = ["a=1"]', "build-system.requires: 'a=1' is not a valid requirement"),
        ('[build-system]\nrequires = ["a @ https://example.invalid/a.zip"]', "'a' is given by its address"),
        ("[build-system]\nrequires = [\"a; os_name ~= 'posix' and 'a' ~= 'b'\"]", "marker of 'a'"),
        (f'{TESTED}test-requires = "-r missing.txt"', "test-requires: .* no requirements file 'missing.txt'"),
        (f'{TESTED}test-requires = "-r ../outside.txt"', "no requirements file '../outside.txt'"),
        (f'{TESTED}test-requires = "-r bad.txt"', "test-requires: bad.txt: 'a b' is not a valid requirement"),
        (f'{TESTED}test-requires = "-r wide.txt"', "test-requires: wide.txt is not UTF-8"),
        (f'{TESTED}test-requires = ["-r it\'s.txt"]', "test-requires: cannot split"),
        (f'{TESTED}test-extras = "[test]"', r"test-extras: '\[test\]' is not the name of an extra"),
        (f'{TESTED}test-groups = "tets"', "test-groups: .*'tets'"),
        (f'[dependency-groups]\na = [{{include-group = "a"}}]\n{TESTED}test-groups = "a"', "test-groups: .*Cyclic"),
        (f'[dependency-groups]\na = "pytest"\n{TESTED}test-groups = "a"', "test-groups: .*'a'"),
        (f'[[dependency-groups]]\na = []\n{TESTED}test-groups = "a"', "test-groups: .* no dependency group"),
    ],
)
def test_a_bad_requirement_is_named(plan, write, pyproject, message):
    write({"outside.txt": "a"}, ".")
    with pytest.raises(SettingsError, match=message):
        plan(pyproject, {"bad.txt": "a b", "wide.txt": "pytest".encode("utf-16")})


def test_a_misspelt_group_gets_the_nearest_name(plan):
    with pytest.raises(SettingsError) as caught:
        plan(f'[dependency-groups]\ntests = []\ndocs = []\n{TESTED}test-groups = "test"')
    assert caught.value.hint == "did you mean 'tests'?"


def test_the_tests_requirements_are_not_read_when_no_tests_run(plan):
    assert plan(f'{TESTED}test-requires = "-r missing.txt"', tests=False).test_needs.requirements == ()


@pytest.mark.parametrize(
    ("python", "own", "extras", "expected"),
    [
        ("3.12", (), [], ("numpy>=1.20",)),
        ("3.10", ("mock",), [], ("mock", "numpy>=1.20", "tomli")),
        ("3.12", (), ["Unit_Test"], ("numpy>=1.20", "pytest")),
        ("3.12", (), ["all"], ("numpy>=1.20", "sphinx")),
        ("3.12", ("my-demo[docs]",), [], ("numpy>=1.20", "sphinx")),
    ],
)
def test_the_wheels_own_requirements_are_added(python, own, extras, expected):
    wanted = add_wheel_requirements(Requirements(python, "x86_64", own), METADATA, extras)
    assert (wanted.requirements, wanted.provided) == (expected, "my-demo")


@pytest.mark.parametrize("value", [".[docs]", "-e .[docs]", "{project}[docs]"])
def test_the_project_itself_is_never_sought_in_an_index_under_a_guessed_name(write, tmp_path, value):
    folder = write({"setup.py": "", "pyproject.toml": f'{TESTED}test-requires = ["{value}"]'}, "my copy (2)")
    [job] = plan_jobs(open_project(folder, tmp_path), [], ["3.12"])
    wanted = add_wheel_requirements(job.test_needs, METADATA, [])
    assert (wanted.requirements, wanted.provided) == (("numpy>=1.20", "sphinx"), "my-demo")
