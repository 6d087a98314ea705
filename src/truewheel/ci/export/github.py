"""Workflows for GitHub Actions."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from truewheel.ci.export import caches, retests, steps, tags
from truewheel.ci.export.actions import action
from truewheel.ci.export.batches import batches
from truewheel.ci.export.handed import RUSTUP
from truewheel.ci.export.model import DIST, HANDOVER, OUT, PARTS, Batch, Pipeline, Release, Row, Step
from truewheel.ci.export.text import Commented, OneLine

_MOST_ROWS = 256
_LINUX = "ubuntu-latest"
# By platform and architecture, or else by platform. All others get the one for Linux.
_RUNNERS = {
    **{(it, arch): "ubuntu-24.04-arm" for it in ("manylinux", "musllinux") for arch in ("aarch64", "armv7l")},
    ("macos", "x86_64"): "macos-15-intel",
    ("macos", ""): "macos-latest",
    ("ios", "x86_64_iphonesimulator"): "macos-15-intel",
    ("ios", ""): "macos-latest",
    ("windows", "ARM64"): "windows-11-arm",
    ("windows", ""): "windows-latest",
}
_EVENTS = {"push": "push", "pull-request": "pull_request", "manual": "workflow_dispatch"}
_STORE = "~/.cache/truewheel"
# Jobs without a checkout work here, since nothing else cleans the workspace of a self-hosted runner.
_TEMP = "${{ runner.temp }}"
_IS_REHEARSAL = "github.event_name == 'workflow_dispatch' && !inputs.publish"
_READING = {"contents": "read"}
_IDENTITY = {"id-token": Commented("write", "for trusted publishing and attestations")}
_SIGNING = {**_IDENTITY, "attestations": Commented("write", "to store the attestations")}
_ASSETS = f"""\
shopt -s nullglob
files=({DIST}/*.whl {DIST}/*/*.whl {DIST}/*.tar.gz)
if gh release view -- "$TAG" > /dev/null; then
  gh release upload --clobber -- "$TAG" "${{files[@]}}"
else
  gh release create --verify-tag --generate-notes --prerelease="$PRERELEASE" -- "$TAG" "${{files[@]}}"
fi"""

_Job = dict[str, Any]


def workflow(pipeline: Pipeline) -> dict[str, Any]:
    release = pipeline.release
    is_replaceable = False if release else "${{ github.event_name == 'pull_request' }}"
    rehearsal = {"REHEARSAL": f"${{{{ {_IS_REHEARSAL} && 'yes' || '' }}}}"}
    return {
        "name": "release" if release else pipeline.matrix.path.stem,
        "on": _release_events(release) if release else _events(pipeline),
        "permissions": {},
        "concurrency": {"group": "${{ github.workflow_ref }}", "cancel-in-progress": is_replaceable},
        "defaults": {"run": {"shell": "bash"}},
        **({"env": rehearsal} if pipeline.may_rehearse else {}),
        "jobs": _release_jobs(pipeline, release) if release else _jobs(pipeline),
    }


def notes(pipeline: Pipeline) -> Iterator[str]:
    if pipeline.release and {"tag", "github-release"} <= set(pipeline.release.triggers):
        yield (
            "a version that gets both a tag and a GitHub release starts two runs, and the second fails at its upload; "
            "keep one of the two in the policy's 'triggers'"
        )


def _events(pipeline: Pipeline) -> dict[str, Any]:
    keys = pipeline.matrix.pipeline
    events: dict[str, Any] = {_EVENTS[name]: {} for name in keys.triggers}
    if keys.branches and "push" in events:
        events["push"] = {"branches": list(keys.branches)}
    return events | ({"schedule": [{"cron": line} for line in keys.schedule]} if keys.schedule else {})


def _release_events(release: Release) -> dict[str, Any]:
    publish = {"description": "Publish the chosen tag. Otherwise this run is a rehearsal.", "type": "boolean"}
    events = {
        "tag": ("push", {"tags": tags.globs(release)}),
        "github-release": ("release", {"types": ["published"]}),
        "manual": ("workflow_dispatch", {"inputs": {"publish": publish | {"default": False}}}),
    }
    return dict(events[name] for name in release.triggers)


def _jobs(pipeline: Pipeline) -> dict[str, _Job]:
    check = _job(pipeline, "check", [], [*_start(pipeline), *_runs(pipeline, steps.check(pipeline))])
    cells = _cells(pipeline, "check")
    download = action("download-artifact", {"pattern": "cell-*", "merge-multiple": True, "path": f"{_TEMP}/{OUT}"})
    gathering = [download, _upload_always(OUT, f"{_TEMP}/{OUT}")]
    gather = _job(pipeline, "gather", list(cells), gathering, {}, "!cancelled() && needs.check.result == 'success'")
    gather["needs"] = ["check", *cells]
    signing = [_download(OUT, f"{_TEMP}/{OUT}"), action("attest", {"subject-path": f"{_TEMP}/{OUT}/**/*.whl"})]
    is_public_tag = "github.ref_type == 'tag' && !github.event.repository.private"
    attest = _job(pipeline, "attest", [*cells, "gather"], signing, _SIGNING, is_public_tag)
    return {"check": check, **cells, "gather": gather, "attest": attest}


def _release_jobs(pipeline: Pipeline, release: Release) -> dict[str, _Job]:
    """No job that runs the project's build may write anything, and none has a cache."""
    cells = _cells(pipeline, "sdist")
    if rows := retests.rows(pipeline):
        cells["retest"] = _retest(pipeline, rows, [name for name in cells if name.startswith("hermetic")])
    gathering = [
        *_start(pipeline),
        action("download-artifact", {"pattern": "part-*", "path": PARTS}),
        *_runs(pipeline, steps.gather(pipeline)),
        _upload("release", DIST),
        _upload_reports("gather"),
    ]
    jobs = {"sdist": _sdist(pipeline, release), **cells, "gather": _job(pipeline, "gather", list(cells), gathering)}
    if release.trial_upload:
        trial = [*_verified(pipeline), *_runs(pipeline, steps.TRIAL, base=_TEMP)]
        jobs["trial"] = _job(pipeline, "trial", ["gather"], trial, _READING | _IDENTITY, "", release.trial_environment)
    # The action takes at most 1024 files, so SHA256SUMS stands for the reports and the symbols.
    signed = "\n".join(f"{_TEMP}/{DIST}/{it}" for it in ("*.whl", "*/*.whl", "*.tar.gz", "SHA256SUMS"))
    publishing = [
        *_verified(pipeline),
        action("attest", {"subject-path": signed}, "!github.event.repository.private"),
        *_runs(pipeline, steps.PUBLISH, base=_TEMP),
    ]
    is_meant = "github.event_name != 'workflow_dispatch' || inputs.publish" if pipeline.may_rehearse else ""
    before = list(jobs)[-1:]
    jobs["publish"] = _job(pipeline, "publish", before, publishing, _READING | _SIGNING, is_meant, release.environment)
    return jobs | ({"assets": _assets(pipeline)} if release.github_release else {})


def _sdist(pipeline: Pipeline, release: Release) -> _Job:
    (tag,) = _runs(pipeline, steps.check_tag(pipeline))
    tag |= {"id": "tag", "run": f'{tag["run"]} >> "$GITHUB_OUTPUT"'}
    tag["env"] = {"TAG": "${{ github.ref_type == 'tag' && github.ref_name || '' }}"}
    making = [*_start(pipeline), *_runs(pipeline, steps.check(pipeline)), tag, *_runs(pipeline, *steps.sdist(pipeline))]
    handover = [_upload(HANDOVER, HANDOVER)] if pipeline.has_handover else []
    # GitHub cannot filter releases by their tags, and a repository may release other things too.
    prefix = (release.tag_prefix or "").replace("'", "''") if "github-release" in release.triggers else ""
    is_ours = prefix and f"github.event_name != 'release' || startsWith(github.ref_name, '{prefix}')"
    uploads = [_upload("part-sdist", steps.SDIST), *handover, _upload_reports("sdist")]
    job = _job(pipeline, "sdist", [], [*making, *uploads], _READING, is_ours)
    return job | ({"outputs": {"prerelease": "${{ steps.tag.outputs.prerelease }}"}} if release.github_release else {})


def _assets(pipeline: Pipeline) -> _Job:
    (attach,) = _runs(pipeline, Step("Attach the files to the GitHub release", _ASSETS), base=_TEMP)
    attach["env"] = {
        "GH_TOKEN": "${{ github.token }}",
        "GH_REPO": "${{ github.repository }}",
        "TAG": "${{ github.ref_name }}",
        "PRERELEASE": "${{ needs.sdist.outputs.prerelease }}",
    }
    writing = {"contents": Commented("write", "to create the release and its assets")}
    return _job(pipeline, "assets", ["sdist", "publish"], [_download("release", f"{_TEMP}/{DIST}"), attach], writing)


def _verified(pipeline: Pipeline) -> list[_Job]:
    fetching = [action("checkout", {"submodules": True, "persist-credentials": False})]
    return [
        *(fetching if pipeline.installs_from_checkout else []),
        _python(pipeline),
        *_runs(pipeline, steps.install(pipeline)),
        _download("release", f"{_TEMP}/{DIST}"),
        *_runs(pipeline, steps.VERIFY, base=_TEMP),
    ]


def _cells(pipeline: Pipeline, first: str) -> dict[str, _Job]:
    return {name: _batch(pipeline, first, *it) for name, it in batches(pipeline, _MOST_ROWS).items()}


def _retest(pipeline: Pipeline, rows: Sequence[Row], builders: list[str]) -> _Job:
    # The labels of a hermetic cell are those of a machine with Linux.
    job = _batch(pipeline, "sdist", retests.BATCH, [replace(row, runs_on=()) for row in rows])
    part = job["env"]["PART"]
    downloads = [_download(HANDOVER, f"{_TEMP}/{HANDOVER}"), _download(f"part-{part}", f"{_TEMP}/{PARTS}/{part}")]
    testing = [step | {"shell": "pwsh"} for step in _runs(pipeline, *retests.BATCH.steps, base=_TEMP)]
    name = job["name"].replace("(not hermetic)", f"on {retests.BATCH.system.title()}")
    return job | {"name": name, "needs": builders, "steps": [_python(pipeline), *downloads, *testing]}


def _batch(pipeline: Pipeline, first: str, batch: Batch, rows: Sequence[Row]) -> _Job:
    table = [OneLine(cell=row.variables["CELL"]) for row in rows]

    def column(key: str, values: Sequence[object]) -> object:
        """Only what tells the jobs apart enters the table."""
        if list(values) == [line["cell"] for line in table]:
            return "${{ matrix.cell }}"
        if all(value == values[0] for value in values):
            return values[0]
        for line, value in zip(table, values, strict=True):
            line[key] = value
        return f"${{{{ matrix.{key} }}}}"

    title = column("name", [row.name for row in rows])
    job = {
        "name": title if batch.is_hermetic else f"{title} (not hermetic)",
        "needs": [first],
        "runs-on": column("runs-on", [_runner(batch, row) for row in rows]),
        "permissions": _READING if batch.is_hermetic or not pipeline.release else {},
        "continue-on-error": column("may-fail", [row.may_fail for row in rows]),
        "timeout-minutes": batch.minutes,
        "strategy": {"fail-fast": False, "matrix": {"include": table}},
        "env": {name: column(name.lower(), [row.variables[name] for row in rows]) for name in rows[0].variables},
        "steps": _hermetic(pipeline, batch) if batch.is_hermetic else _handed(pipeline, batch),
    }
    return {key: value for key, value in job.items() if value or key == "permissions"}


def _runner(batch: Batch, row: Row) -> str | list[str]:
    # truewheel's toolchains run on x86-64, whatever they build for.
    choices = () if batch.is_hermetic else ((row.platform, row.arch), (row.platform, ""))
    return _labels(row.runs_on or [_RUNNERS[it] for it in choices if it in _RUNNERS][:1])


def _labels(labels: Sequence[str]) -> str | list[str]:
    return list(labels) if len(labels) > 1 else next(iter(labels), _LINUX)


def _hermetic(pipeline: Pipeline, batch: Batch) -> list[_Job]:
    building = _runs(pipeline, *batch.steps)
    if pipeline.release:
        part = _upload("part-${{ matrix.cell }}", f"{PARTS}/${{{{ matrix.cell }}}}")
        sdist = _download("part-sdist", steps.SDIST)
        return [*_start(pipeline), sdist, *building, part, _upload_reports("${{ matrix.cell }}")]

    def cache(kinds: Sequence[str], keys: dict[str, object]) -> _Job:
        # The wheels of a tag are signed.
        return action("cache", {"path": "\n".join(caches.folders(_STORE, kinds)), **keys}, "github.ref_type != 'tag'")

    needs, own = "${{ steps.cache.outputs.downloads }}", "truewheel-${{ matrix.cell }}:"
    summary = f'cat "{steps.REPORTS}/$CELL/summary.md" >> "$GITHUB_STEP_SUMMARY"'
    return [
        *_start(pipeline),
        {"name": "Name the caches", "id": "cache", "run": f'{steps.cache_key(pipeline)} >> "$GITHUB_OUTPUT"'},
        cache(caches.DOWNLOADS, {"key": f"truewheel-downloads-{needs}"}),
        cache(caches.BUILT, {"key": f"{own}{needs}:${{{{ github.sha }}}}", "restore-keys": own}),
        *building,
        {"name": "Show the summary", "if": "${{ !cancelled() }}", "run": summary},
        _upload_always("cell-${{ matrix.cell }}", OUT),
    ]


def _handed(pipeline: Pipeline, batch: Batch) -> list[_Job]:
    building = _runs(pipeline, *batch.steps, base=_TEMP if pipeline.release else "")
    if batch.settings:
        literal = {name: text.replace("${{", "${{ '${{' }}") for name, text in batch.settings.items()}
        building[-1]["env"] = building[-1].get("env", {}) | literal
    if batch.system == "windows":
        # Git's bash would put its own link.exe before the compiler's.
        building = [step | {"shell": "pwsh"} for step in building]
    elif "rust" in batch.tools:
        rustup = f'command -v rustup || {{ {RUSTUP} && echo ~/.cargo/bin >> "$GITHUB_PATH"; }}'
        building.insert(0, {"name": "Install rustup, if the runner lacks it", "run": rustup})
    if pipeline.release:
        part = _upload("part-${{ matrix.cell }}", f"{_TEMP}/{PARTS}/${{{{ matrix.cell }}}}")
        return [_python(pipeline), _download(HANDOVER, f"{_TEMP}/{HANDOVER}"), *building, part]
    endings = "git config --global core.autocrlf false && git config --global core.eol lf"
    first = [{"name": "Keep the line endings as they are", "run": endings}] if batch.system == "windows" else []
    return [*first, *_checkout(), _python(pipeline), *building, _upload_always("cell-${{ matrix.cell }}", OUT)]


def _job(
    pipeline: Pipeline,
    name: str,
    needs: list[str],
    its_steps: list[_Job],
    permissions: object = _READING,
    condition: str = "",
    environment: str = "",
) -> _Job:
    return {
        "name": name,
        **({"needs": needs} if needs else {}),
        **({"if": f"${{{{ {condition} }}}}"} if condition else {}),
        "runs-on": _labels(pipeline.matrix.cross.runs_on),
        **({"environment": environment} if environment else {}),
        "permissions": permissions,
        "steps": its_steps,
    }


def _runs(pipeline: Pipeline, *commands: Step, base: str = "") -> list[_Job]:
    secrets = {name: f"${{{{ secrets.{name} }}}}" for name in pipeline.matrix.pipeline.secrets}
    return [
        {
            "name": step.name,
            "run": step.run,
            **({"working-directory": it} if (it := os.path.normpath(os.path.join(base, step.folder))) != "." else {}),
            **({"env": secrets} if secrets and step.builds else {}),
        }
        for step in commands
    ]


def _start(pipeline: Pipeline) -> list[_Job]:
    return [*_checkout(), _python(pipeline), *_runs(pipeline, steps.install(pipeline))]


def _checkout() -> list[_Job]:
    # All of the history, for versions that come from git.
    everything = {"fetch-depth": 0, "submodules": "recursive", "lfs": True, "persist-credentials": False}
    pull = "git submodule foreach --recursive 'git lfs install --local && git lfs pull'"
    return [action("checkout", everything), {"name": "Fetch the large files of submodules", "run": pull}]


def _python(pipeline: Pipeline) -> _Job:
    return action("setup-python", {"python-version": pipeline.python})


def _download(name: str, path: str) -> _Job:
    return action("download-artifact", {"name": name, "path": path})


def _upload(name: str, path: str) -> _Job:
    return action(
        "upload-artifact", {"name": name, "path": path, "include-hidden-files": True, "if-no-files-found": "error"}
    )


def _upload_always(name: str, path: str, condition: str = "!cancelled()") -> _Job:
    files = {"name": name, "path": path, "include-hidden-files": True, "if-no-files-found": "ignore", "overwrite": True}
    return action("upload-artifact", files, condition)


def _upload_reports(name: str) -> _Job:
    return _upload_always(f"reports-{name}", OUT, "failure()")
