"""The languages that builds compile. Only this package, and the guest's wrapper, know a compiler's name."""

from typing import TYPE_CHECKING

from truewheel.languages.c import CXX, C
from truewheel.languages.cuda import CUDA
from truewheel.languages.fortran import FORTRAN
from truewheel.languages.model import Language
from truewheel.languages.rust import RUST

if TYPE_CHECKING:
    from truewheel.settings.model import Settings
    from truewheel.source.project import Project

__all__ = ["DETECTED", "LANGUAGES", "OPTIONAL", "Language", "choose_languages"]

LANGUAGES: tuple[Language, ...] = (C, CXX, FORTRAN, CUDA, RUST)
OPTIONAL = {language.name: language for language in LANGUAGES if language.is_optional}
# In the `languages` setting, it stands for those that the project shows.
DETECTED = "detected"


def choose_languages(project: "Project", settings: "Settings") -> dict[str, str]:
    """The version of each optional language that the project uses, by name."""
    named = {name: version for name, _, version in (item.partition("=") for item in settings.languages)}
    return {
        name: language.choose_version(project, settings, named.get(name, ""))
        for name, language in OPTIONAL.items()
        if name in named or (DETECTED in named and language.detect(project, settings))
    }
