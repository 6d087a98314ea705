"""Unpacking a source distribution."""

import tarfile
import zipfile
import zlib
from pathlib import Path, PurePosixPath

from truewheel.errors import SettingsError


def unpack(archive: Path, folder: Path) -> Path:
    """Returns the project's folder."""
    try:
        if archive.suffix == ".zip":
            with zipfile.ZipFile(archive) as zipped:
                for name in zipped.namelist():
                    _check_name(archive, name)
                zipped.extractall(folder)
        else:
            with tarfile.open(archive) as tar:
                tar.extractall(folder, filter=lambda member, path: _filter(archive, member, path))
    except tarfile.FilterError as error:
        raise SettingsError(f"{archive.name} is refused: {error}") from None
    except (tarfile.TarError, zipfile.BadZipFile, zlib.error, EOFError):
        raise SettingsError(
            f"{archive} is not an sdist, or is damaged", hint="give a project's folder, or its .tar.gz or .zip"
        ) from None
    # macOS adds such companions to archives.
    tops = [path for path in folder.iterdir() if not path.name.startswith(("._", "__MACOSX"))]
    return tops[0] if len(tops) == 1 and tops[0].is_dir() else folder


def _check_name(archive: Path, name: str) -> None:
    if name.startswith("/") or ".." in PurePosixPath(name).parts:
        raise SettingsError(f"{archive.name} is refused: its member '{name}' would land outside its folder")


def _filter(archive: Path, member: tarfile.TarInfo, folder: str) -> tarfile.TarInfo | None:
    _check_name(archive, member.name)
    try:
        return tarfile.data_filter(member, folder)
    except (tarfile.AbsoluteLinkError, tarfile.LinkOutsideDestinationError):
        # Such a symbolic link would only dangle in the sandbox.
        if member.issym():
            return None
        raise
