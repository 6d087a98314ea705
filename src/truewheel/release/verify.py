"""`truewheel verify`: checking a release's files against what it says of them. It needs no network."""

import json
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path

import msgspec

from truewheel.errors import JobError, SettingsError
from truewheel.files import check_version, sha256_of
from truewheel.release import provenance
from truewheel.release.manifest import MANIFEST, PROVENANCE, SUMS, VERSION, Manifest, sums

# What signing a release, or opening its folder on macOS, adds to it.
_TOLERATED = (".asc", ".sig", ".attestation", ".sigstore", ".sigstore.json", ".DS_Store")


def verify(folder: Path) -> Manifest:
    manifest = _read_manifest(folder)
    if problems := list(_problems(folder, manifest)):
        raise JobError(f"{folder} is not the release that was made", excerpt="\n".join(problems))
    return manifest


def _read_manifest(folder: Path) -> Manifest:
    lacking = [name for name in (MANIFEST, SUMS) if not (folder / name).is_file()]
    if len(lacking) == 2:
        raise SettingsError(f"{folder} is not a release: it has no {MANIFEST}", hint="`truewheel release` makes one")
    if lacking:
        raise JobError(f"{folder} is not the release that was made: {lacking[0]} is missing")
    if sums({MANIFEST: sha256_of(folder / MANIFEST)}).strip() not in (folder / SUMS).read_bytes():
        raise JobError(f"{folder / MANIFEST} does not have the hash that {SUMS} gives: one of the two was changed")
    try:
        document = msgspec.json.decode((folder / MANIFEST).read_bytes(), type=dict)
        check_version(folder, document, VERSION)
        return msgspec.convert(document, Manifest)
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise JobError(f"{folder / MANIFEST} is damaged: {error}") from None


def _problems(folder: Path, manifest: Manifest) -> Iterator[str]:
    hashes = {name: file.sha256 for name, file in manifest.files.items()} | {MANIFEST: sha256_of(folder / MANIFEST)}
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

    named = [PROVENANCE, *manifest.distributions, *(name for build in manifest.builds for name in build.symbols)]
    if unlisted := [name for name in named if name not in manifest.files]:
        yield f"{MANIFEST}: it gives no hash for {', '.join(unlisted)}"
        return
    for build in manifest.builds:
        if (folder / build.wheel).is_file():
            yield from (f"{build.wheel}: {problem}" for problem in _record_problems(folder / build.wheel))
    if PROVENANCE in whole and _subjects(folder / PROVENANCE) != provenance.subjects(manifest):
        yield f"{PROVENANCE}: its subjects are not the files that the manifest lists"


def _subjects(path: Path) -> object:
    try:
        return json.loads(path.read_bytes())["subject"]
    except (ValueError, KeyError, TypeError):
        return None


def _record_problems(wheel: Path) -> list[str]:
    from installer.records import parse_record_file
    from installer.sources import WheelFile

    try:
        with WheelFile.open(wheel) as source:
            source.validate_record()
            held = set(zipfile.ZipFile(wheel).namelist())
            listed = (name for name, _, _ in parse_record_file(source.read_dist_info("RECORD").splitlines()))
            return [f"its RECORD names {name}, which it lacks" for name in listed if name not in held]
    except WheelFile.validation_error as error:
        return [issue.replace(f"In {wheel}, ", "") for issue in error.issues]
    except (
        zipfile.BadZipFile,
        zlib.error,
        EOFError,
        ValueError,
        KeyError,
        NotImplementedError,
        RuntimeError,
        OSError,
    ) as error:
        return [f"it cannot be read: {error}"]
