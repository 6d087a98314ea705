"""The languages that builds compile. Only this package, and the guest's wrapper, know a compiler's name."""

from truewheel.languages.c import CXX, C
from truewheel.languages.model import Language

__all__ = ["LANGUAGES", "Language"]

LANGUAGES: tuple[Language, ...] = (C, CXX)
