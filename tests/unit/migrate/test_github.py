"""Reading GitHub's workflows."""

import pytest

from truewheel.errors import SettingsError

FLOW = ".github/workflows"
PUBLISH = """
  publish:
    needs: build
    runs-on: ubuntu-latest
    steps: [uses: pypa/gh-action-pypi-publish@release/v1]
"""


def only(identifier, runner="ubuntu-latest"):
    build = f"{{uses: pypa/cibuildwheel@v4.4, with: {{only: {identifier}}}}}"
    return f"runs-on: {runner}\nsteps: [{build}, uses: actions/upload-artifact@v7]"


def test_a_matrix_gives_each_runner_its_wheels(imported):
    made = imported("""
        on: {push: {tags: ['v*']}}
        env: {CIBW_BUILD: 'cp312-*', CIBW_SKIP: '*'}
        jobs:
          build:
            runs-on: ${{ matrix.on[0] }}${{ matrix.on[1] == 'aarch64' && '-arm' || '' }}
            env: {CIBW_SKIP: '*-win32'}
            strategy:
              matrix:
                on: [[ubuntu-24.04, x86_64], [ubuntu-24.04, aarch64], [macos-15-intel, auto], [windows-2025, auto]]
            steps:
              - if: runner.os == 'macOS'
                run: echo "CIBW_BUILD=cp313-*" >> "$GITHUB_ENV"
              - uses: pypa/cibuildwheel@v4.4
                env: {CIBW_ARCHS: '${{ matrix.on[1] }}'}
              - if: github.event_name == 'pull_request'
                run: cibuildwheel --only cp313-win32
    """)
    assert {name: " ".join(cell.runs_on) for name, cell in made.cells.items()} == {
        "cp312-manylinux_x86_64": "ubuntu-24.04",
        "cp312-manylinux_aarch64": "ubuntu-24.04",
        "cp312-musllinux_x86_64": "ubuntu-24.04",
        "cp312-musllinux_aarch64": "ubuntu-24.04-arm",
        "cp313-macosx_x86_64": "macos-15-intel",
        "cp312-win_amd64": "windows-2025",
    }
    assert made.hermetic == {"cp312-manylinux_x86_64", "cp312-manylinux_aarch64"}


def test_a_matrix_that_cibuildwheel_prints_is_followed(imported):
    made = imported("""
        on: release
        jobs:
          list:
            runs-on: ubuntu-latest
            outputs: {all: '${{ steps.s.outputs.rows }}'}
            steps:
              - run: pipx install cibuildwheel==4.4.0
              - id: s
                env: {CIBW_ARCHS_LINUX: x86_64 s390x, CIBW_SKIP: '*musl*'}
                run: |
                  ROWS=$( {
                    cibuildwheel --print-build-identifiers --platform linux | grep cp313 \\
                      | jq -nRc '{"id": inputs, "on": "ubuntu-24.04"}' &&
                    cibuildwheel --print-build-identifiers --platform macos | jq -Rc '{id: ., on: "macos-15"}'
                  } | jq -sc )
                  echo "rows=$ROWS" | tee -a $GITHUB_OUTPUT
          build:
            needs: list
            runs-on: ${{ matrix.on }}
            strategy: {matrix: {include: '${{ fromJSON(needs.list.outputs.all) }}'}}
            steps: [{uses: pypa/cibuildwheel@v4.4, with: {only: '${{ matrix.id }}'}}]
    """)
    assert made.wheels == {
        "cp313-manylinux_x86_64",
        "cp313-manylinux_s390x",
        "cp312-macosx_x86_64",
        "cp313-macosx_x86_64",
    }
    assert made.cells["cp312-macosx_x86_64"].runs_on == ("macos-15",)


def test_local_workflows_actions_and_scripts_are_followed(imported, job):
    files = {
        f"{FLOW}/inner.yml": """
            on: {workflow_call: {inputs: {python: {type: string}, runner: {type: string, default: windows-11-arm}}}}
            jobs:
              inner:
                runs-on: ${{ inputs.runner }}
                steps:
                  - {uses: ./.github/actions/make, with: {abi: 'cp${{ inputs.python }}'}, env: {CIBW_TEST_COMMAND: go}}
        """,
        ".github/actions/make/action.yml": """
            runs:
              using: composite
              steps: [{run: 'bash tools/make.sh', shell: bash, env: {ABI: '${{ inputs.abi }}'}}]
        """,
        "tools/make.sh": 'touch ran\nexport CIBW_BUILD="$ABI-*"\npython -m cibuildwheel --output-dir out .',
    }
    made = imported(job(f"uses: ./{FLOW}/inner.yml\nwith: {{python: '313'}}"), files=files)
    assert made.wheels == {"cp313-win_arm64"}
    assert made.told("cp313-win_arm64") == {"CIBW_TEST_COMMAND": "go"}
    assert "job build/inner: the step" in made.notes


def test_the_workflow_that_publishes_is_chosen_over_those_that_test(imported, job):
    files = {f"{FLOW}/a-test.yml": job(only("cp313-manylinux_x86_64"), on="[push, pull_request]")}
    extra = "\n  smoke:\n    runs-on: macos-15\n    steps: [run: cibuildwheel]"
    made = imported(job(only("cp312-manylinux_x86_64")) + PUBLISH + extra, files=files)
    assert (made.sources, made.wheels) == ([f"{FLOW}/wheels.yml"], {"cp312-manylinux_x86_64"})
    assert "a-test.yml: its wheels were taken to be for tests" in made.notes


def test_workflows_that_each_build_a_part_are_all_chosen(imported, job):
    files = {f"{FLOW}/mac.yml": job(only("cp312-macosx_arm64", "macos-15"))}
    assert len(imported(job(only("cp312-manylinux_x86_64")), files=files).wheels) == 2


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("strategy: {matrix: '${{ fromJSON(vars.ALL) }}'}\nsteps: [run: cibuildwheel]", "knows vars.ALL"),
        ("runs-on: macos-15\nsteps: [run: 'CIBW_BUILD=$(./pick) cibuildwheel']", "'build' cannot be evaluated"),
        ("uses: owner/shared/.github/workflows/wheels.yml@v1", "not in this checkout"),
        ("runs-on: macos-15\nsteps: [run: cibuildwheel --archs sparc]", "no architecture 'sparc'"),
        (
            "runs-on: macos-15\nsteps: [run: cibuildwheel, run: python -m build, uses: actions/upload-artifact@v7]",
            "no cell",
        ),
        ("runs-on: macos-15\nsteps: [run: 'CIBW_BUILD=cp27-* cibuildwheel']", "cp27-*, selects nothing"),
    ],
)
def test_wheels_that_cannot_be_listed_are_reported_by_file_job_and_reason(imported, job, text, reason):
    [note] = [it for it in imported(job(text)).notes.splitlines() if it.startswith("WHEELS")]
    assert f"{FLOW}/wheels.yml, job build: " in note
    assert reason in note


def test_the_first_cibuildwheel_may_have_built_more(imported, job):
    notes = imported(job("runs-on: macos-15\nsteps: [uses: pypa/cibuildwheel@v1.12.0]"), pyproject="").notes
    assert f"WHEELS {FLOW}/wheels.yml, job build: cibuildwheel==1.12.0 is too old" in notes


def test_a_broken_workflow_does_not_hide_the_others(imported, job):
    made = imported(job(only("cp312-manylinux_x86_64")), files={f"{FLOW}/bad.yml": "jobs:\n  a: ["})
    assert made.wheels
    assert "bad.yml: it is not valid YAML at line" in made.notes


def test_a_broken_workflow_that_builds_wheels_stops_it(imported, job):
    with pytest.raises(SettingsError, match=r"wheels\.yml: it is not valid YAML at line 4"):
        imported(job(only("cp312-manylinux_x86_64")).replace("    ", "\t"))


@pytest.mark.parametrize("ending", ["\r\n", "\r"])
def test_line_endings_do_not_matter(imported, job, ending):
    assert imported(job(only("cp312-manylinux_x86_64")).replace("\n", ending)).wheels == {"cp312-manylinux_x86_64"}


def test_steps_with_nothing_in_their_place_are_named(imported, job):
    made = imported(
        job("""
        runs-on: ubuntu-latest
        steps:
          - uses: actions/checkout@v7
          - run: python -m pip install cibuildwheel && ls
          - {name: Generate C, run: make generate}
          - run: cibuildwheel
          - uses: someone/sign@v1
        """)
    )
    left = [note.partition(": ")[2] for note in made.notes.splitlines() if note.startswith("LEFT")]
    assert left == ["the step before the build: Generate C", "the step: someone/sign"]


@pytest.mark.parametrize(
    ("step", "path", "builds"),
    [
        ("run: python -Im build", "dist", True),
        ("run: python -m pip wheel .", "dist", True),
        ("uses: hynek/build-and-inspect-python-package@v2", "dist", True),
        ("run: docker run builder", "wheelhouse/*.whl", True),
        ("run: pip install -U pip wheel", "dist", False),
        ("run: python -Im build --sdist", "dist", False),
        ("uses: actions/download-artifact@v8", "dist/*.whl", False),
    ],
)
def test_a_published_wheel_that_another_tool_builds_is_reported(imported, job, step, path, builds):
    steps = f"steps:\n- {step}\n- {{uses: actions/upload-artifact@v7, with: {{path: '{path}'}}}}"
    files = {f"{FLOW}/mac.yml": job(only("cp312-macosx_arm64", "macos-15")) + PUBLISH}
    notes = imported(job(steps) + PUBLISH, files=files).notes
    assert (f"WHEELS {FLOW}/wheels.yml, job build: " in notes) == builds


def test_quiet_steps_that_change_what_is_built_are_named(imported, job):
    text = """
        runs-on: macos-15
        continue-on-error: true
        steps:
          - {name: Dependency, uses: actions/checkout@v7, with: {repository: owner/library}}
          - {name: Rust, uses: dtolnay/rust-toolchain@nightly}
          - {name: Pin, run: rustup default 1.80}
          - {name: Version, run: echo 1.0 > demo/VERSION}
          - {name: Swap, run: mv release.toml pyproject.toml}
          - {name: Prune, run: find . -name '*.c' -delete}
          - {name: Path, run: echo /opt/bin >> $GITHUB_PATH}
          - uses: dtolnay/rust-toolchain@stable
          - run: rustup target add x86_64-apple-darwin > /dev/null 2>&1; echo a >&2; echo b >> $GITHUB_STEP_SUMMARY
          - run: cibuildwheel
          - run: mv wheelhouse/* out; find . -type f; ls > list.txt
    """
    notes = imported(job(text)).notes
    left = [note.rpartition(": ")[2] for note in notes.splitlines() if note.startswith("LEFT")]
    assert left == ["Dependency (for owner/library)", "Rust (for nightly)", "Pin", "Version", "Swap", "Prune", "Path"]
    assert "it was allowed to fail" in notes


def test_what_runs_only_for_other_events_is_named(imported, job):
    on = "{push: {tags: ['v*'], branches: [main]}, pull_request: , schedule: [cron: '0 0 * * 0']}"
    more = """
  nightly:
    if: github.event_name == 'schedule'
    steps: [uses: someone/upload-nightly@v1]
  assets:
    steps:
      - {name: Announce, run: ./announce, if: github.ref_type == 'branch'}
      - run: gh release create --draft v1 dist/*
"""
    notes = imported(job(only("cp312-manylinux_x86_64"), on=on) + more).notes
    assert [line.partition(": ")[2] for line in notes.splitlines() if line.startswith("LEFT")] == [
        "the step: Announce",
        "its other jobs: nightly",
        "its runs for pull_request, schedule, push",
    ]
    assert "its GitHub release was a draft" in notes


def test_the_policy_publishes_as_the_old_pipeline_did(imported, job):
    made = imported(
        job(only("cp312-manylinux_x86_64"), on="{push: {tags: ['demo-[0-9]*'], branches: [main]}, workflow_dispatch: }")
        + """
  trial:
    if: github.ref == 'refs/heads/main'
    environment: {name: staging}
    steps: [run: twine upload -r testpypi dist/*]
  real:
    if: github.ref_type == 'tag'
    needs: build
    environment: production
    steps: [run: uv publish, run: 'gh release upload "$GITHUB_REF_NAME" dist/*']
"""
    )
    assert made.policy == {
        "matrix": "release",
        "tag-prefix": "demo-",
        "triggers": ["tag", "manual"],
        "environment": "production",
        "trial-upload": True,
        "trial-environment": "staging",
        "github-release": True,
    }


def test_a_tag_does_not_publish_where_only_a_github_release_did(imported, job):
    gated = PUBLISH.replace("needs: build", "needs: build\n    if: github.event.action == 'published'")
    made = imported(job(only("cp312-manylinux_x86_64"), on="[push, release]") + gated)
    assert made.policy["triggers"] == ["github-release"]


def test_the_prefix_of_the_tags_comes_from_the_checkout(imported, job, write, commit):
    commit(write({"pyproject.toml": ""}), tag="version-1.2.3")
    assert imported(job(only("cp312-manylinux_x86_64"), on="workflow_dispatch")).policy["tag-prefix"] == "version-"
