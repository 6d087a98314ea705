"""Unpacking a source distribution."""

import gzip
import lzma
import tarfile
import zipfile
import zlib
from pathlib import Path

from truewheel.errors import SettingsError
from truewheel.limits import check_members

_DAMAGE = (
    *(tarfile.TarError, zipfile.BadZipFile, gzip.BadGzipFile, lzma.LZMAError, zlib.error, EOFError),
    # Members that contradict each other: a link to a missing one, or one name for a file and a folder.
    *(KeyError, FileExistsError, IsADirectoryError, NotADirectoryError),
)


def unpack(archive: Path, folder: Path) -> Path:
    """Returns the project's folder."""
    folder.mkdir(parents=True, exist_ok=True)
    try:
        (_unzip if archive.suffix.lower() == ".zip" else _untar)(archive, folder)
    except tarfile.FilterError as error:
        raise SettingsError(f"{archive.name} is refused: {error}") from None
    except _DAMAGE:
        raise SettingsError(
            f"{archive} is not an sdist, or is damaged", hint="give a project's folder, or its .tar.gz or .zip"
        ) from None
    # macOS adds such companions to archives.
    tops = [path for path in folder.iterdir() if not path.name.startswith(("._", "__MACOSX"))]
    return tops[0] if len(tops) == 1 and tops[0].is_dir() else folder


def _unzip(archive: Path, folder: Path) -> None:
    with zipfile.ZipFile(archive) as zipped:
        check_members(archive.name, ((member.filename, member.file_size) for member in zipped.infolist()))
        for member in zipped.infolist():
            path = Path(zipped.extract(member, folder))
            # zipfile drops modes, and builds run scripts such as `configure`.
            if member.external_attr >> 16 & 0o100:
                path.chmod(0o755)


def _untar(archive: Path, folder: Path) -> None:
    with tarfile.open(archive) as tar:
        check_members(archive.name, ((member.name, member.size) for member in tar))
        tar.extractall(folder, filter=_filter)
        # The checksum is at the very end, which tarfile stops short of.
        while tar.fileobj.read(1 << 20):
            pass


def _filter(member: tarfile.TarInfo, folder: str) -> tarfile.TarInfo | None:
    try:
        return tarfile.data_filter(member, folder)
    except (tarfile.AbsoluteLinkError, tarfile.LinkOutsideDestinationError):
        # Such a symbolic link would only dangle in the sandbox.
        if member.issym():
            return None
        raise
