"""Finding what there is to gather in folders of downloads, which hold other things too."""

import glob
import os
import shutil
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from truewheel.audit.findings import Finding
from truewheel.errors import SettingsError
from truewheel.release.manifest import MANIFEST, PART, PROVENANCE, SIGNATURES, SUMS
from truewheel.source.outputs import SUPERSEDED, is_output


def refusal(file: object, message: str, hint: str = "", details: Iterable[str] = ()) -> Finding:
    """A finding of the check `gather`, which is no gate, so that no policy can waive it."""
    return Finding("gather", str(file), message, hint, details=tuple(details))


@dataclass
class Downloads:
    # Parts of releases, and whole ones.
    parts: list[Path] = field(default_factory=list)
    wheels: list[Path] = field(default_factory=list)
    # Other sdists, and artifacts that nobody unpacked.
    archives: list[Path] = field(default_factory=list)


def find_downloads(folders: Sequence[Path]) -> Downloads:
    found, seen = Downloads(), set[Path]()

    def visit(path: Path) -> None:
        if (real := path.resolve()) in seen:
            return
        seen.add(real)
        if not path.is_dir():
            if path.suffix.lower() == ".whl":
                found.wheels.append(path)
            elif path.name.endswith((".tar.gz", ".zip")):
                found.archives.append(path)
        elif is_part_or_release(path):
            found.parts.append(path)
        else:
            for name in sorted(os.listdir(path)):
                # Reports hold wheels that were replaced, or that are kept for comparing.
                is_aside = name.startswith(".") or name in (SUPERSEDED, "__MACOSX")
                if not (is_aside or (name.endswith("-build") and is_output(str(path / name), ()))):
                    visit(path / name)

    for folder in folders:
        if not folder.is_dir():
            raise SettingsError(f"--gather: {folder} does not exist")
        visit(folder)
    return found


def is_part_or_release(folder: Path) -> bool:
    """One that has lost a file counts too, so that it is refused and not taken for loose wheels."""
    has = {name for name in (PART, MANIFEST, PROVENANCE, SUMS) if (folder / name).is_file()}
    return PART in has or len(has) > 1


def namesakes(wheels: Iterable[Path]) -> Iterator[Finding]:
    """An index compares names without regard to their case, or to the order of their tags."""
    alike: dict[object, list[Path]] = {}
    for wheel in wheels:
        fields = wheel.stem.lower().split("-")
        alike.setdefault((*fields[:-3], *(frozenset(it.split(".")) for it in fields[-3:])), []).append(wheel)
    for paths in alike.values():
        if len(paths) > 1:
            hint = "keep one; if a wheel serves several Pythons, the matrix needs only the oldest for its platform"
            yield refusal(paths[0].name, f"{len(paths)} wheels have this name", hint, map(str, paths))


def copy_signed(file: Path, copy: Path) -> Path:
    """With any signatures and attestations that lie beside it, since those hold wherever its bytes go."""
    copy.parent.mkdir(parents=True, exist_ok=True)
    for beside in file.parent.glob(f"{glob.escape(file.name)}.*"):
        if beside.name.endswith(SIGNATURES):
            shutil.copyfile(beside, copy.with_name(beside.name))
    return Path(shutil.copyfile(file, copy))
