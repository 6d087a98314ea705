"""`truewheel publish`: deciding what goes where, and refusing before anything is sent."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from packaging.version import Version

from truewheel.errors import JobError, SettingsError, suggest
from truewheel.release import static_index
from truewheel.release.archives import sdist_name
from truewheel.release.manifest import Manifest
from truewheel.release.repository import CANNOT_CHANGE, Repository

# No label holds a dash.
_NO_LABEL = "no-label"
# Of Pyodide's tags, PyPI takes only `pyemscripten`, from PEP 783.
_NOT_FOR_PYPI = re.compile(r"-(pyodide|emscripten)_\w+\.whl\Z")


@dataclass(frozen=True)
class Shipment:
    to: Repository | Path
    missing: list[Path]
    present: list[Path]
    # The repository would refuse these, and end the upload halfway.
    unwelcome: Sequence[Path] = ()


def by_label(folder: Path, manifest: Manifest) -> dict[str, list[Path]]:
    """The sdist comes last, so that pip never finds it alone and starts compiling."""
    files: dict[str, list[Path]] = {}
    for build in manifest.builds:
        files.setdefault(build.label, []).append(folder / build.wheel)
    files.setdefault("", []).extend(folder / name for name in (*(it.wheel for it in manifest.gathered), manifest.sdist))
    return files


def plan_shipments(
    folder: Path,
    manifest: Manifest,
    repository: Repository | None,
    labels: Collection[str],
    index_dir: Path | None,
    *,
    force: bool = False,
) -> list[Shipment]:
    """With `labels`, only those labels' wheels. Without, the repository gets the others, and `index_dir` all."""
    files = by_label(folder, manifest)
    for label in labels:
        if label not in files:
            hint = suggest(label, filter(None, files)) if len(files) > 1 else "it has no labelled wheels"
            raise SettingsError(f"the release has no wheel with the label '{label}'", hint=hint)
    shipments = []
    if repository:
        if repository.is_pypi and (labels or Version(manifest.project_version).local):
            what = f"+{min(labels)}" if labels else manifest.project_version
            hint = "choose another index with --repository-url, or write one with --index-dir"
            raise SettingsError(f"PyPI takes no local version such as {what}", hint=hint)
        if not labels and len(files[""]) == 1:
            hint = "release a portable wheel too, or publish these with --label or --index-dir"
            raise SettingsError("every wheel of the release has a label, so only the sdist would be sent", hint=hint)
        chosen = [file for label in dict.fromkeys(labels or [""]) for file in files[label]]
        proper = sdist_name(manifest.project, Version(manifest.project_version))
        if not labels and manifest.sdist != proper:
            message = f"an index would refuse {manifest.sdist} after taking the wheels: PEP 625 demands {proper}"
            raise SettingsError(message, hint="make the release again; nothing was sent")
        unwelcome = [file for file in chosen if repository.is_pypi and _NOT_FOR_PYPI.search(file.name)]
        chosen = [file for file in chosen if file not in unwelcome]
        shipment = _shipment(repository, chosen, repository.compare(manifest.project, chosen))
        shipments.append(replace(shipment, unwelcome=unwelcome))
    if index_dir:
        if index_dir.resolve().is_relative_to(folder.resolve()):
            raise SettingsError(f"--index-dir lies within {folder}, which would then be a release no longer")
        for label in dict.fromkeys(labels or files):
            index = index_dir / (label or _NO_LABEL)
            if not force:
                static_index.refuse_foreign_pages(index, manifest.project)
            shipments.append(
                _shipment(index, files[label], static_index.compare(index, manifest.project, files[label]))
            )
    return shipments


def _shipment(to: Repository | Path, files: list[Path], present: Mapping[Path, bool]) -> Shipment:
    if others := [file.name for file, is_same in present.items() if not is_same]:
        raise JobError(
            f"{to} has other bytes under the name of {len(others)} of the files, so nothing was sent",
            excerpt="\n".join(others),
            hint=CANNOT_CHANGE,
        )
    return Shipment(to, [file for file in files if file not in present], list(present))
