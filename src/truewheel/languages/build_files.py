"""What a project's build files say of its languages, as far as reading tells."""

import re
from collections.abc import Iterator
from itertools import islice
from pathlib import PurePosixPath
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from truewheel.source.project import Project

# Each build system's file, and the call by which it includes a folder's.
_SYSTEMS = {
    "meson.build": re.compile(r"\bsubdir\s*\(\s*'([^']+)'"),
    "CMakeLists.txt": re.compile(r'\badd_subdirectory\s*\(\s*"?([^\s")]+)', re.IGNORECASE),
}
_MOST_FILES = 100
_ENABLES = re.compile(
    r"\b(?:project|add_languages|enable_language|check_language)\s*\(((?:[^()]|\([^()]*\))*)", re.IGNORECASE
)
_COMMENT = re.compile(r"(?m)(^|\s)#.*")


def without_comments(text: str) -> str:
    return _COMMENT.sub("", text)


def _top_folder(project: "Project") -> PurePosixPath:
    named = project.table("tool", "scikit-build", "cmake", "source-dir")
    return PurePosixPath(named if isinstance(named, str) else ".")


def top_file(project: "Project", name: str) -> str:
    return without_comments(project.text(str(_top_folder(project) / name)))


def build_files(project: "Project") -> Iterator[str]:
    """The text of Meson's and CMake's files, from the top down."""
    for name, includes in _SYSTEMS.items():
        folders = [_top_folder(project)]
        for folder in islice(folders, _MOST_FILES):
            text = without_comments(project.text(str(folder / name)))
            folders += [folder / below for below in includes.findall(text)]
            yield text


def enabling_calls(text: str, language: str) -> Iterator[re.Match[str]]:
    """Those of a build file that name the language. A description that has the word does not."""
    word = re.compile(rf"""(^|[\s,\[])(["']?){language}\2($|[\s,\]])""", re.IGNORECASE)
    for call in _ENABLES.finditer(text):
        arguments = re.sub(r"""(["'])(.*?)\1""", lambda it: it[0] if it[2].isalpha() else "_", call[1])
        if word.search(arguments):
            yield call
