"""`truewheel verify`: checking a release's files against what it says of them. It needs no network."""

import json
from collections.abc import Iterator
from pathlib import Path

import msgspec

from truewheel.errors import JobError, SettingsError
from truewheel.files import check_version, sha256_of
from truewheel.release import provenance
from truewheel.release.manifest import (
    FIRST_VERSION,
    MANIFEST,
    PART,
    PROVENANCE,
    SIGNATURES,
    SUMS,
    VERSION,
    Manifest,
    sums,
)
from truewheel.release.record import record_problems

# Opening a folder on macOS adds the last.
_TOLERATED = (*SIGNATURES, ".DS_Store")


def verify(folder: Path) -> Manifest:
    if (folder / PART).is_file():
        hint = f"`truewheel release --gather {folder.parent}` makes the release of all its parts"
        raise SettingsError(f"{folder} is only a part of a release", hint=hint)
    if not any((folder / name).is_file() for name in (MANIFEST, SUMS)):
        raise SettingsError(f"{folder} is not a release: it has no {MANIFEST}", hint="`truewheel release` makes one")
    return check_folder(folder / MANIFEST)


def check_folder(path: Path) -> Manifest:
    """`path` is the manifest of a release or of a part."""
    fault = f"{path.parent} is not the {'part' if path.name == PART else 'release'} that was made"
    for name in (name for name in (path.name, SUMS) if not path.with_name(name).is_file()):
        raise JobError(f"{fault}: {name} is missing")
    manifest = _read_manifest(path)
    if problems := list(_problems(path, manifest)):
        raise JobError(fault, excerpt="\n".join(problems))
    return manifest


def _read_manifest(path: Path) -> Manifest:
    if sums({path.name: sha256_of(path)}).strip() not in path.with_name(SUMS).read_bytes():
        raise JobError(f"{path} does not have the hash that {SUMS} gives: one of the two was changed")
    try:
        document = msgspec.json.decode(path.read_bytes(), type=dict)
        if document.get("version") != FIRST_VERSION:
            check_version(path.parent, document, VERSION)
        return msgspec.convert(document, Manifest)
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise JobError(f"{path} is damaged: {error}") from None


def _problems(own: Path, manifest: Manifest) -> Iterator[str]:
    folder = own.parent
    hashes = {name: file.sha256 for name, file in manifest.files.items()} | {own.name: sha256_of(own)}
    if (folder / SUMS).read_bytes() != sums(hashes):
        yield f"{SUMS}: it does not list what the manifest does"
    whole = set()
    for name, file in manifest.files.items():
        if not (folder / name).is_file():
            yield f"{name}: it is missing"
        elif (folder / name).stat().st_size != file.size or sha256_of(folder / name) != file.sha256:
            yield f"{name}: it was changed, for it does not have its SHA-256"
        else:
            whole.add(name)
    for name in sorted(
        str(path.relative_to(folder)) for path in folder.rglob("*") if path.is_symlink() or not path.is_dir()
    ):
        if name not in (*hashes, SUMS) and not name.endswith(_TOLERATED):
            yield f"{name}: it is no part of the release"

    named = [*manifest.distributions, *(name for build in manifest.builds for name in (build.lock, *build.symbols))]
    named += [*manifest.loans, *([PROVENANCE] if own.name == MANIFEST else [])]
    if unlisted := [name for name in named if name not in manifest.files]:
        yield f"{own.name}: it gives no hash for {', '.join(unlisted)}"
        return
    for wheel in (wheel for wheel in manifest.wheels if (folder / wheel).is_file()):
        yield from (f"{wheel}: {problem}" for problem in record_problems(folder / wheel))
    if PROVENANCE in whole and _subjects(folder / PROVENANCE) != provenance.subjects(manifest):
        yield f"{PROVENANCE}: its subjects are not the files that the manifest lists"


def _subjects(path: Path) -> object:
    try:
        return json.loads(path.read_bytes())["subject"]
    except (ValueError, KeyError, TypeError):
        return None
