"""Refusing a C or C++ compiler among the `build-tools`, which the compiler wrapper would never call."""

import re
from fnmatch import fnmatchcase
from typing import TYPE_CHECKING

from truewheel.checks import waived_globs
from truewheel.errors import SettingsError

if TYPE_CHECKING:
    from truewheel.settings.layers import Resolved

_NAME = re.compile(r"\s*(?:\S*::)?([\w.-]+)")
# conda-forge's names for them. Their runtimes and tools, such as libgcc and clang-format, are other packages.
_COMPILER = re.compile(
    r"(gcc|gxx|clang|clangxx|dpcpp)(-\d+|(_impl|_bootstrap)?_linux-\w+)?|(c|cxx)-compiler|compilers|conda-gcc-specs"
)


def check_build_tools(resolved: "Resolved") -> None:
    settings = resolved.settings
    for spec in settings.build_tools:
        name = match[1].lower() if (match := _NAME.match(spec)) else ""
        is_waived = any(fnmatchcase(name, glob) for glob in waived_globs("compiler", settings.waive))
        if _COMPILER.fullmatch(name) and not is_waived:
            raise SettingsError(
                f"{resolved.origin('build-tools')}: 'build-tools' has the compiler {spec}, which would not be used: "
                f"the toolchain '{settings.toolchain}' compiles the wheel",
                hint='remove it, and set the like of toolchain = "gcc=13" or "clang". If it is only a tool of the '
                f'build, set waive = ["compiler:{name}"]',
            )
