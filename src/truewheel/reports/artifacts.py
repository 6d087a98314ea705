"""`artifacts/`: the files that each job's hooks and tests left, with the checkout's paths in place of the sandbox's."""

import errno
import html
import io
import json
import re
import zipfile
from collections.abc import Callable
from contextlib import closing, suppress
from pathlib import Path

from truewheel.files import remove_tree
from truewheel.results import Artifacts, Run
from truewheel.source.outputs import ARTIFACTS_MARK

# How a path is spelt within a file of this kind.
_ESCAPES: dict[str, Callable[[str], str]] = {
    **dict.fromkeys((".xml", ".html"), html.escape),
    ".json": lambda text: json.dumps(text)[1:-1],
}


def write(run: Run, folder: Path) -> None:
    for name in (name for result in run.jobs for name in (result.job.name, *result.serves)):
        if (folder / name / ARTIFACTS_MARK).exists():
            remove_tree(folder / name)
    for left in (it for result in run.jobs for it in result.all(Artifacts)):
        (own := folder / left.job).mkdir(parents=True, exist_ok=True)
        if not (own / ARTIFACTS_MARK).exists() and any(own.iterdir()):
            raise FileExistsError(errno.EEXIST, "truewheel did not write it, so it takes no artifacts", str(own))
        (own / ARTIFACTS_MARK).touch()
        with zipfile.ZipFile(io.BytesIO(left.archive)) as archive:
            for name in archive.namelist():
                _fit(Path(archive.extract(name, own)), left.origins, run.tree or Path())


def _fit(path: Path, origins: dict[str, str], tree: Path) -> None:
    places = "|".join(map(re.escape, sorted(origins, key=len, reverse=True)))
    pattern, escape = re.compile(rf"(?<![\w./-])({places})(?![\w.-])"), _ESCAPES.get(path.suffix, str)

    def fitted(text: str) -> str:
        return pattern.sub(lambda match: escape(str(tree / origins[match[1]])), text)

    if (content := path.read_bytes()).startswith(b"SQLite format 3\0"):
        import sqlite3

        # The data of coverage.py. Any other database has no such table, and stays as it is.
        with suppress(sqlite3.Error), closing(sqlite3.connect(path)) as database, database:
            is_plain = not database.execute("select 1 from sqlite_master where type in ('trigger', 'view')").fetchall()
            for number, name in (
                database.execute("select file.id, path from file, coverage_schema").fetchall() if is_plain else ()
            ):
                database.execute(
                    "update or ignore file set path = ? where id = ?",
                    (fitted(name.replace("Z:\\", "/").replace("\\", "/")), number),
                )
    elif b"\0" not in content:
        path.write_bytes(fitted(content.decode(errors="surrogateescape")).encode(errors="surrogateescape"))
