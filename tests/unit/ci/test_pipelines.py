"""What exported pipelines say, as their services would read it."""

import json
import re
import shlex
import subprocess
import tarfile
from datetime import date
from pathlib import Path

import pytest
import yaml

from support import workflows
from truewheel.ci.expansion import plan_cells
from truewheel.ci.export.caches import downloads_key
from truewheel.ci.export.tags import branch_regex
from truewheel.ci.matrix import read_matrix
from truewheel.platforms.builds import SYSTEMS
from truewheel.release.checkout import tagged_versions
from truewheel.release.policy import Policy

_WINDOWS = 'include = [{ platform = "windows", archs = "x86" }]'
_PUSH = {"github.event_name": "push", "github.ref_type": "tag"}
each_service = pytest.mark.parametrize("service", ["github", "gitlab"])


@pytest.fixture
def prepare(write):
    def prepare(matrix="", policy="", pyproject="", files=None, package=".", python="3.13"):
        return write(
            {
                f"{package}/pyproject.toml": f'[project]\nname = "my-demo"\n{pyproject}',
                "ci/m.toml": f'python = {python!r}\nsource = "{package}"\ninstall = "git+https://git.test/a@1"\n{matrix}',
                "release/policy.toml": policy,
                **(files or {}),
            }
        )

    return prepare


@pytest.fixture
def exported(prepare, cli):
    def exported(*arguments, service="github", release=False, **more):
        done = cli("ci", "export", service, *["--release"][:release], folder=prepare(*arguments, **more))
        assert done.status == 0, done.err
        return yaml.safe_load(done.out)

    return exported


def _building(workflow, name):
    """The step of a job that builds, with its variables, and the commands of all its steps."""
    job, context = workflows.by_name(workflow)[name]
    (step,) = (step for step in job["steps"] if step.get("name") == "Build and test")
    script = "\n".join(step.get("run", "") for step in job["steps"])
    return step, workflows.variables(context, job, step), script


def test_each_cell_has_a_job_under_its_name_and_on_its_runner(exported):
    matrix = """
        archs = ["x86_64", "aarch64"]
        runs-on = ["self-hosted", "big"]
        allow-failure = ["*s390x"]
        include = [
          { platform = "musllinux", archs = ["aarch64", "s390x"] }, { platform = "macos", archs = ["x86_64", "arm64"] },
          { platform = "windows", archs = "ARM64" }, { platform = "windows", archs = "x86", runs-on = "windows-2022" },
        ]
    """
    jobs = workflows.by_name(exported(matrix, release=True))
    own = ["self-hosted", "big"]
    assert {name: workflows.evaluate(job["runs-on"], it) for name, (job, it) in jobs.items()} == {
        **dict.fromkeys(["sdist", "gather", "publish"], own),
        **dict.fromkeys(["cp313-x86_64-release", "cp313-aarch64-release+cross-compile"], own),
        "cp313-musllinux_aarch64 (not hermetic)": "ubuntu-24.04-arm",
        "cp313-musllinux_s390x (not hermetic)": "ubuntu-latest",
        "cp313-macosx_x86_64 (not hermetic)": "macos-15-intel",
        "cp313-macosx_arm64 (not hermetic)": "macos-latest",
        "cp313-win_arm64 (not hermetic)": "windows-11-arm",
        "cp313-win32 (not hermetic)": "windows-2022",
    }
    may_fail = [name for name, (job, it) in jobs.items() if workflows.evaluate(job.get("continue-on-error"), it)]
    assert may_fail == ["cp313-musllinux_s390x (not hermetic)"]
    gitlab = exported(matrix, release=True, service="gitlab")
    assert set(jobs) <= set(gitlab)
    assert gitlab[may_fail[0]]["allow_failure"]
    assert gitlab["cp313-win32 (not hermetic)"]["tags"] == ["windows-2022"]


def test_a_large_matrix_takes_a_line_for_each_cell_and_keeps_to_githubs_limit(prepare, cli, monkeypatch):
    monkeypatch.setattr("truewheel.ci.export.github._MOST_ROWS", 60)
    entries = ", ".join(f'{{ platform = "{name}", archs = "all" }}' for name in SYSTEMS)
    folder = prepare(f'exclude = ["*-release"]\ninclude = [{entries}]', python="all")
    cells, text = (cli("ci", *it, folder=folder).out for it in (["list", "m"], ["export", "github", "--release"]))
    workflow, count = yaml.safe_load(text), len(cells.splitlines())
    assert count > 150
    assert len(workflows.by_name(workflow)) == count + 3
    assert max(len(workflows.instances(job)) for job in workflow["jobs"].values()) == 60
    assert len(text.splitlines()) < count + 550
    assert set(workflow["jobs"]["gather"]["needs"]) == set(workflow["jobs"]) - {"sdist", "gather", "publish"}


@pytest.mark.parametrize(
    "source",
    [{"files": {"setup.py": 'return "py3", "none", plat'}}, {"pyproject": '[tool.maturin]\nbindings = "bin"'}],
)
def test_handed_cells_whose_wheel_has_no_abi_run_in_one_job(exported, source):
    matrix = 'include = [{ platform = "windows", archs = "AMD64", python = ["3.13", "3.14t", "pp311"] }]'
    _, variables, _ = _building(exported(matrix, release=True, **source), "cp313-win_amd64 and 2 more (not hermetic)")
    assert (variables["CIBW_BUILD"], variables["CIBW_ENABLE"]) == (
        "cp313-win_amd64 cp314t-win_amd64 pp311-win_amd64",
        "all",
    )


@pytest.mark.parametrize(("guard", "is_noted"), [("", True), ("test ! -e .git || ", False)])
def test_a_hook_that_needs_the_repository_gets_a_note(prepare, cli, guard, is_noted):
    folder = prepare(_WINDOWS, pyproject=f'[tool.cibuildwheel]\nbefore-all = "{guard}git submodule update --init"')
    assert cli("ci", "export", "github", "--release", folder=folder).err.count("runs `git submodule`") == is_noted


def test_two_triggers_for_one_version_get_a_note(prepare, cli):
    folder = prepare(policy='triggers = ["tag", "github-release"]')
    assert "starts two runs" in cli("ci", "export", "github", "--release", folder=folder).err


def test_cells_that_may_share_a_wheel_run_in_one_job(exported):
    files = {"setup.py": "py_limited_api = True"}
    workflow = exported(_WINDOWS, files=files, python=["3.12", "3.13"], release=True)
    step, variables, _ = _building(workflow, "cp312-x86_64-release and 1 more")
    assert ('--only "$CELL" --only cp313-x86_64-release' in step["run"], variables["CELL"]) == (
        True,
        "cp312-x86_64-release",
    )
    assert _building(workflow, "cp312-win32 and 1 more (not hermetic)")[1]["CIBW_BUILD"] == "cp312-win32 cp313-win32"


@pytest.mark.parametrize(
    "text", ["a \"b\" 'c' $d %e% `f` é", "${{ secrets.X }} ${{", "a\n  jobs:\n\n# b\n\n", "1e3", "no"]
)
def test_a_command_reaches_cibuildwheel_as_it_was_written(exported, text):
    matrix = f'[[include]]\nplatform = "windows"\ncibuildwheel.test-command = {json.dumps(text)}'
    assert _building(exported(matrix), "cp313-windows (not hermetic)")[1]["CIBW_TEST_COMMAND"] == text
    assert exported(matrix, service="gitlab")[".windows"]["variables"]["CIBW_TEST_COMMAND"] == {
        "value": text,
        "expand": False,
    }


def test_a_path_is_quoted_for_the_runners_shell(exported):
    workflow = exported('include = [{ platform = "windows" }, { platform = "macos" }]', package="it's $a")
    step, _, script = _building(workflow, "cp313-windows (not hermetic)")
    assert (step["shell"], step["run"].rpartition('" ')[2]) == ("pwsh", "'./it''s $a'")
    assert script.startswith("git config --global core.autocrlf false")
    assert shlex.split(_building(workflow, "cp313-macos (not hermetic)")[0]["run"])[-1] == "./it's $a"


def test_a_name_that_github_would_evaluate_is_refused(prepare, cli):
    done = cli("ci", "export", "github", "--release", folder=prepare(policy='environment = "${{ secrets.X }}"'))
    assert (done.status, "as plain text" in done.err) == (2, True)


@pytest.mark.parametrize(("arch", "emulates"), [("x86_64", False), ("i686", False), ("armv7l", True), ("s390x", True)])
def test_qemu_is_set_up_only_on_another_processor(exported, arch, emulates):
    workflow = exported(f'include = [{{ platform = "musllinux", archs = "{arch}" }}]')
    _, variables, script = _building(workflow, f"cp313-musllinux_{arch} (not hermetic)")
    (line,) = (line for line in script.splitlines() if "binfmt" in line)
    fakes = "uname() { echo x86_64; }; docker() { echo emulates; }"
    assert bool(subprocess.check_output(["/bin/sh", "-ec", f"{fakes}; {line}"], env=variables)) == emulates


def test_handed_cells_get_their_tools(exported):
    platforms = ", ".join(f'{{ platform = "{name}" }}' for name in ("musllinux", "windows", "ios", "android"))
    matrix = f'include = [{platforms}, {{ platform = "macos", archs = "universal2" }}]'
    pyproject = '[tool.cibuildwheel]\nbuild-frontend = "build[uv]"\nbefore-all = "make"\n'
    workflow = exported(matrix, pyproject=f'{pyproject}[tool.truewheel]\nlanguages = ["rust"]')
    linux, windows, ios, android, macos = (
        _building(workflow, f"cp313-{name} (not hermetic)")[1:]
        for name in ("musllinux", "windows", "ios", "android", "macosx_universal2")
    )
    assert re.fullmatch(r"\(command -v cargo .*rustup.*\) && make", linux[0]["CIBW_BEFORE_ALL"])
    assert "rustup target add x86_64-pc-windows-msvc i686-pc-windows-msvc\n" in windows[1]
    assert "rustup target add x86_64-apple-darwin aarch64-apple-darwin\n" in macos[1]
    assert re.search(r"pip install 'cibuildwheel\S+' uv\n", macos[1])
    assert (macos[0]["MACOSX_DEPLOYMENT_TARGET"], ios[0]["CIBW_XBUILD_TOOLS"]) == ("10.12", "rustc cargo")
    assert "/dev/kvm" in android[1]
    pinned = exported(matrix, pyproject='[tool.truewheel]\nlanguages = ["rust=1.94"]')
    assert _building(pinned, "cp313-windows (not hermetic)")[1]["RUSTUP_TOOLCHAIN"] == "1.94"
    assert "toolchain 1.94" in _building(pinned, "cp313-musllinux (not hermetic)")[1]["CIBW_BEFORE_ALL"]
    assert "rustup" not in str(exported(matrix))


def test_only_the_last_jobs_may_write_and_they_build_nothing(exported):
    policy = 'trial-upload = true\ngithub-release = true\nenvironment = "live"\ntrial-environment = ""'
    workflow = exported(f'secrets = ["KEY"]\n{_WINDOWS}', policy, release=True)
    jobs = workflow["jobs"]
    writers = {name: job for name, job in jobs.items() if "write" in job["permissions"].values()}
    assert (workflow["permissions"], list(writers)) == ({}, ["trial", "publish", "assets"])
    assert [job.get("environment") for job in writers.values()] == [None, "live", None]
    assert [job["needs"] for job in writers.values()] == [["gather"], ["trial"], ["sdist", "publish"]]
    assert not re.search(r"checkout|truewheel release|cibuildwheel|secrets\.", str(writers))
    assert _building(workflow, "cp313-win32 (not hermetic)")[0]["env"] == {"KEY": "${{ secrets.KEY }}"}
    gitlab = exported(_WINDOWS, policy, release=True, service="gitlab")
    tokens = {name: list(job["id_tokens"]) for name, job in gitlab.items() if "id_tokens" in job}
    assert tokens == {
        "trial": ["TESTPYPI_ID_TOKEN", "SIGSTORE_ID_TOKEN"],
        "publish": ["PYPI_ID_TOKEN", "SIGSTORE_ID_TOKEN"],
    }
    assert "cache" not in f"{workflow} {gitlab}"


@pytest.mark.parametrize(
    ("context", "publishes"),
    [
        (_PUSH, True),
        ({"github.event_name": "release"}, True),
        ({"github.event_name": "workflow_dispatch", "github.ref_type": "tag", "inputs.publish": False}, False),
        ({"github.event_name": "workflow_dispatch", "inputs.publish": True}, True),
    ],
)
def test_a_run_either_checks_its_tag_and_publishes_or_rehearses_a_nightly(exported, context, publishes):
    workflow = exported(policy='triggers = ["tag", "github-release", "manual"]', release=True)
    assert workflow["on"]["workflow_dispatch"]["inputs"]["publish"]["default"] is False
    assert bool(workflows.evaluate(workflow["jobs"]["publish"]["if"], context)) == publishes
    runs = [step["run"] for job in workflow["jobs"].values() for step in job["steps"] if "run" in step]
    script = "\n".join(['truewheel() { echo "$@" >&2; }', *(it for it in runs if re.search("check-tag|--matrix", it))])
    env = workflows.variables(context, workflow) | {"GITHUB_OUTPUT": "/dev/null"}
    said = subprocess.run(["/bin/sh", "-ec", script], env=env, check=True, capture_output=True, text=True).stderr
    assert (said.count("check-tag"), said.count("--nightly")) == ((1, 0) if publishes else (0, 3))


@pytest.mark.parametrize("prefix", [None, "", "v", "c++/", "my.demo-v"])
def test_the_tags_that_start_a_release_are_those_that_it_accepts(exported, prefix):
    policy = "" if prefix is None else f'tag-prefix = "{prefix}"'
    globs = exported(policy=policy, release=True)["on"]["push"]["tags"]
    (rule,) = exported(policy=policy, release=True, service="gitlab")["workflow"]["rules"]
    pattern, _, flags = rule["if"].partition(" =~ /")[2].rpartition("/")
    stems = [
        "",
        "v",
        "c++/",
        "cc/",
        "my.demo-",
        "my-demo-",
        "My_Demo/",
        "myxdemo-",
        "REL_",
        "release@",
        "version-",
        "release",
        "a-",
    ]
    for tag in (stem + version for stem in stems for version in ("1.0", "v1.0rc1", "V2", "latest")):
        is_accepted = any(tagged_versions([tag], "my-demo", Policy(Path(), tag_prefix=prefix)))
        assert any(workflows.matches(glob, tag) for glob in globs) == is_accepted, tag
        assert bool(re.search(pattern, tag, re.IGNORECASE if flags else 0)) == is_accepted, tag


@pytest.mark.parametrize(
    ("tag", "said"), [("v1.0", "prerelease=false\n"), ("1.0b1", "prerelease=true\n"), ("v1-docs", ""), ("", "")]
)
def test_nothing_is_published_without_a_versions_tag(prepare, cli, tag, said):
    done = cli("ci", "check-tag", "m", "--tag", tag, folder=prepare())
    assert (done.status, done.out) == (0 if said else 2, said)


def test_the_matrix_says_what_starts_an_ordinary_pipeline(exported):
    assert list(exported()["on"]) == ["push", "pull_request", "workflow_dispatch"]
    matrix = 'triggers = "push"\nbranches = ["main", "v/**", "!v/old"]\nschedule = "30  2 * * 1"'
    assert exported(matrix)["on"] == {
        "push": {"branches": ["main", "v/**", "!v/old"]},
        "schedule": [{"cron": "30 2 * * 1"}],
    }
    rules = exported(matrix, service="gitlab")["workflow"]["rules"]
    assert [(it["if"].rpartition(" ")[2], it.get("when")) for it in rules] == [
        *[(r"/^v\/old$/", "never"), (r"/^v\/.*$/", None), ("/^main$/", None), ('"schedule"', None)]
    ]
    assert branch_regex("[0-9]+.x*") == r"/^[0-9]+\.x[^\/]*$/"


@pytest.mark.parametrize(
    ("matrix", "policy", "said"),
    [
        ('triggers = ["pull_request"]', "", "did you mean 'pull-request'"),
        ("triggers = []", "", "nothing would start"),
        ('schedule = "daily"', "", "five fields"),
        ('secrets = ["KEY=MADE_UP"]', "", "list only names"),
        ("", 'triggers = "tags"', "did you mean 'tag'"),
        ("", 'triggers = "github-release"', "only trigger is GitHub's"),
    ],
)
def test_a_bad_key_is_named(prepare, cli, matrix, policy, said):
    done = cli("ci", "export", "gitlab", *(["--release"] if policy else []), folder=prepare(matrix, policy))
    assert (done.status, said in done.err, "MADE_UP" in done.err) == (2, True, False)


@each_service
def test_a_stale_pipeline_fails_in_its_first_job(exported, prepare, cli, service, monkeypatch):
    monkeypatch.setenv("CIBW_SKIP", "*")
    document = exported('include = [{ platform = "macos" }]', service=service, release=True)
    monkeypatch.delenv("CIBW_SKIP")
    check = re.search(r"truewheel (ci export .*? --check \w+)", str(document.get("jobs", document)["sdist"]))[1].split()
    same = {"matrix": '# A comment.\ninclude = [{ platform = "macos" }]'}
    assert cli(*check, folder=prepare(**same, pyproject='version = "2"\ndependencies = ["a"]')).status == 0
    changes = {"matrix": _WINDOWS, "policy": 'environment = "a"', "pyproject": '[tool.truewheel]\ntest-command = "a"'}
    for key, text in changes.items():
        done = cli(*check, folder=prepare(**same | {key: text}))
        assert (done.status, f"`truewheel ci export {service} m --release --output FILE`" in done.err) == (2, True)


def test_a_release_takes_the_policys_matrix(exported):
    assert "cp39-x86_64-release" in workflows.by_name(
        exported(policy='matrix = "all"', files={"ci/all.toml": 'python = "3.9"\ninstall = "."'}, release=True)
    )


def test_the_key_of_the_downloads_changes_with_what_is_downloaded(project):
    def key(pyproject="", files=None, day=1):
        opened = project(pyproject, {"ci/m.toml": 'python = "3.12"', **(files or {})})
        cells = plan_cells(read_matrix(opened.folder / "ci/m.toml", "m", opened.folder), opened)
        return downloads_key(opened, cells, date(2024, 1, day))

    settings = ['toolchain = "clang"', 'toolchain = "gcc=13"', 'languages = ["fortran"]', 'system-packages = ["zlib"]']
    settings += ['build-requires = ["a"]', 'test-command = "a"\ntest-requires = ["a"]', 'glibc = "2.28"']
    assert key() == key('version = "2"', day=2)
    keys = [key(), key(day=9), *(key(f"[tool.truewheel]\n{it}") for it in settings), key(files={"Cargo.lock": "a"})]
    keys += [key(files={"truewheel.lock": text}) for text in "ab"]
    assert len(set(keys)) == len(keys)
    assert key(day=9) == keys[-1]


def test_crates_and_repositories_are_cached_but_not_for_a_tag(exported):
    caches = [step for step in exported()["jobs"]["hermetic"]["steps"] if "cache@" in step.get("uses", "")]
    assert [workflows.evaluate(step["if"], _PUSH) for step in caches] == [False, False]
    for paths in (caches[0]["with"]["path"].split(), exported(service="gitlab")[".hermetic"]["cache"][0]["paths"]):
        assert {"crates", "repositories"} <= {path.rpartition("/")[2] for path in paths}


@pytest.fixture
def staged(exported, write, commit, cli, tmp_path):
    """What a release's handed cell has while it builds, what its tests have too, and where it starts."""

    def staged(options, package="."):
        files = {f"{package}/{name}": "checkout" for name in ("a.c", "left-out.h", "tests/test_a.py")}
        more = {"files": files | {"ci/deps.sh": ""}, "pyproject": f"[tool.cibuildwheel]\n{options}", "package": package}
        workflow = exported('include = [{ platform = "macos" }]', **more, release=True)
        folder = commit(tmp_path / "demo")
        (tmp_path / "part").mkdir()
        with tarfile.open(tmp_path / "part/a-1.tar.gz", "w:gz") as sdist:
            sdist.add(write({"a.c": "sdist", "pyproject.toml": ""}, "a-1"), "a-1")
        assert cli("ci", "stage", "m", "--sdist", tmp_path / "part", "--out", "handover", folder=folder).status == 0
        assert not subprocess.check_output(["git", "status", "--porcelain"])
        with tarfile.open("handover/sources.tar") as archive:
            archive.extractall(top := tmp_path / "sources", filter="data")

        def listing():
            return {str(it.relative_to(top)) for it in top.rglob("[!.]*") if it.is_file()}

        step, variables, _ = _building(workflow, "cp313-macos (not hermetic)")
        start, building = Path(workflows.evaluate(step["working-directory"], {"runner.temp": str(tmp_path)})), listing()
        assert (start / shlex.split(step["run"])[-1]).resolve() == top / package
        subprocess.run(variables["CIBW_BEFORE_TEST"], shell=True, cwd=start, check=True)
        assert (top / package / "a.c").read_text() == "sdist"
        return building, listing() - building, str(start.relative_to(top))

    return staged


def test_a_handed_cell_builds_from_the_sdist_and_is_tested_with_the_checkout(staged):
    building, testing, _ = staged('test-command = "pytest {project}/tests"\nbefore-test = "cp left-out.h seen"')
    assert building == {"a.c", "pyproject.toml"}
    assert {"tests/test_a.py", "seen"} <= testing


def test_test_sources_are_there_from_the_start(staged):
    assert staged('test-command = "pytest"\ntest-sources = "./tests"')[0] == {
        "a.c",
        "pyproject.toml",
        "tests/test_a.py",
    }


def test_a_hook_that_the_sdist_lacks_brings_the_checkout(staged):
    assert {"ci/deps.sh", "left-out.h"} <= staged('test-command = "pytest"\nmacos.before-all = "sh ci/deps.sh"')[0]


@pytest.mark.parametrize(
    ("options", "start"),
    [
        ('test-command = "python -m pytest {project}/tests"', "python"),
        ('test-command = "pytest {project}/python/tests"', "."),
        ('test-command = "pytest {package}/tests"', "."),
    ],
)
def test_a_package_in_a_subfolder_starts_where_its_options_mean(staged, options, start):
    building, testing, found = staged(options, "python")
    assert (building, "python/tests/test_a.py" in testing, found) == (
        {"python/a.c", "python/pyproject.toml"},
        True,
        start,
    )


_HERMETIC_WINDOWS = 'configs = ["release", "musllinux", "windows"]\narchs = ["x86_64", "aarch64"]\nruns-on = "big"'


def test_a_release_waits_for_a_real_windows_to_test_the_hermetic_wheel(exported):
    workflow = exported(_HERMETIC_WINDOWS, release=True)
    jobs = workflows.by_name(workflow)
    assert {"cp313-aarch64-musllinux+cross-compile", "cp313-x86_64-windows"} <= jobs.keys()
    job, context = jobs["cp313-x86_64-windows on Windows"]
    assert (job["runs-on"], job["needs"], job["permissions"]) == ("windows-latest", ["hermetic"], {})
    assert workflows.variables(context, job)["PYTHON"] == "3.13"
    assert "retest" in workflow["jobs"]["gather"]["needs"]

    pipeline = exported(_HERMETIC_WINDOWS, service="gitlab", release=True)
    assert pipeline["stages"][1:4] == ["build", "retest", "gather"]
    assert "tags" not in pipeline["cp313-x86_64-windows on Windows"]
