"""A simple index (PEP 503) as plain files, for any web server or for a file: address."""

import re
import shutil
import tarfile
import zipfile
import zlib
from collections.abc import Iterable, Mapping
from html import escape, unescape
from pathlib import Path
from urllib.parse import quote

from packaging.metadata import parse_email

from truewheel.errors import SettingsError
from truewheel.files import refuse_foreign, sha256_of, writing
from truewheel.release import archives

_PAGE = "index.html"
_OWN_PAGE = re.compile(
    rb'<!DOCTYPE html>\n<html><head><meta charset="utf-8"><meta name="pypi:repository-version" content="1\.[03]">'
    rb'<title>[^<]*</title></head><body>\n(<a href="[^"/]+(/|#sha256=\w+)"[^>]*>[^<]*</a><br>\n)*</body></html>\n'
)


def refuse_foreign_pages(index: Path, project: str) -> None:
    for page in (index / _PAGE, index / project / _PAGE):
        refuse_foreign(page, lambda path: bool(_OWN_PAGE.fullmatch(path.read_bytes().replace(b"\r\n", b"\n"))))


def compare(index: Path, project: str, files: Iterable[Path]) -> dict[Path, bool]:
    """Those that the index has already, and whether with the same bytes."""
    present = {file: copy for file in files if (copy := index / project / file.name).exists()}
    return {file: sha256_of(copy) == sha256_of(file) for file, copy in present.items()}


def provenance_file(index: Path, project: str, name: str) -> Path:
    return index / project / f"{name}.provenance"


def address_of(index: Path, project: str, site: str) -> str:
    """Of the project's folder: below `site`, or else as its page has it. PEP 740 allows no relative link."""
    if site:
        return f"{site.rstrip('/')}/{quote(index.name)}/{quote(project)}/"
    page = index / project / _PAGE
    found = re.search(r'data-provenance="([^"]*/)', page.read_text(errors="replace") if page.exists() else "")
    return unescape(found[1]) if found else ""


def add(index: Path, project: str, files: Iterable[Path], provenances: Mapping[Path, bytes], address: str) -> None:
    """The pages come last, and list the files of earlier releases too."""
    folder = index / project
    for path, content in provenances.items():
        with writing(path) as copy:
            copy.write(content)
    for file in files:
        with file.open("rb") as original, writing(folder / file.name) as copy:
            shutil.copyfileobj(original, copy)
    links = []
    for file in sorted(path for path in folder.glob("[!.]*") if path.name.endswith((".whl", ".tar.gz", ".zip"))):
        try:
            requires = parse_email(archives.metadata(file))[0].get("requires_python")
        except (zipfile.BadZipFile, tarfile.TarError, zlib.error, EOFError) as error:
            raise SettingsError(f"{file} is damaged: {error}", hint="restore or remove it, and publish again") from None
        attribute = f' data-requires-python="{escape(requires)}"' if requires else ""
        if address and (provenance := provenance_file(index, project, file.name)).exists():
            attribute += f' data-provenance="{escape(address + quote(provenance.name))}"'
        links.append(f'<a href="{quote(file.name)}#sha256={sha256_of(file)}"{attribute}>{escape(file.name)}</a>')
    _write_page(folder, links)
    names = sorted(page.parent.name for page in index.glob(f"*/{_PAGE}"))
    _write_page(index, [f'<a href="{quote(name)}/">{escape(name)}</a>' for name in names])


def _write_page(folder: Path, links: Iterable[str]) -> None:
    body = "".join(f"{link}<br>\n" for link in links)
    version = "1.3" if ' data-provenance="' in body else "1.0"
    head = f'<meta charset="utf-8"><meta name="pypi:repository-version" content="{version}">'
    head += f"<title>{escape(folder.name)}</title>"
    with writing(folder / _PAGE) as page:
        page.write(f"<!DOCTYPE html>\n<html><head>{head}</head><body>\n{body}</body></html>\n".encode())
