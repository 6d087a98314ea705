"""Comparing a wheel with the one that its project has published."""

import re
import shutil
import zipfile
from pathlib import Path

from packaging.utils import canonicalize_name, parse_sdist_filename, parse_wheel_filename

from truewheel.fetch.pypi import PyPI
from truewheel.observer import Observer
from truewheel.platforms import NEWEST
from truewheel.pythons import parse_python
from truewheel.store.disk import Store

# mypyc names the library that a package's modules share after a hash of their names.
_HASHED = re.compile(r"(^|\.)[0-9a-f]{20}__mypyc$")


def published_wheel(sdist: str, python: str, target: str, folder: Path) -> Path | None:
    """The one that pip would choose on the newest system, if it has compiled code."""
    (name, version), pypi = parse_sdist_filename(sdist), PyPI(Store(Observer()))
    files = [it for it in pypi.offers(canonicalize_name(name)) if it.version == version and it.link.is_wheel]
    native = [it for it in files if all(tag.platform != "any" for tag in parse_wheel_filename(it.link.filename)[3])]
    ranks = {it: rank for it in native if (rank := NEWEST[target].rank(it.link.filename, parse_python(python)))}
    if not ranks:
        return None
    pin = pypi.pin(max(ranks, key=ranks.__getitem__))
    return Path(shutil.copyfile(pypi.fetch(pin), folder / pin.file))


def compiled(wheel: Path) -> tuple[set[str], set[str]]:
    """The names of its extension modules, and of the native programs that it puts on the path."""
    modules, programs = set(), set()
    with zipfile.ZipFile(wheel) as archive:
        for name in archive.namelist():
            is_script = re.fullmatch(r"[^/]+\.data/scripts/[^/]+", name)
            if (name.endswith((".so", ".pyd")) or is_script) and (content := archive.read(name)).startswith(
                (b"\x7fELF", b"MZ")
            ):
                module = re.sub(r"^[^/]+\.data/p\w+lib/", "", name).partition(".")[0].replace("/", ".")
                module = module.removesuffix(".__init__")
                if is_script:
                    programs.add(name.rpartition("/")[2].removesuffix(".exe"))
                elif f"PyInit_{module.rpartition('.')[2]}\0".encode() in content and not _HASHED.search(module):
                    modules.add(module)
    return modules, programs
