"""The checks of each format of binaries."""

import zipfile
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Protocol

from truewheel.audit.findings import Finding
from truewheel.audit.formats import elf, pe
from truewheel.settings.model import Settings


class BinaryFormat(Protocol):
    MAGIC: bytes

    def covers(self, platform_tag: str) -> bool: ...

    def sections(self, content: bytes) -> dict[str, bytes]:
        """None, for a file of another format."""

    def check_wheel(
        self,
        path: Path,
        archive: zipfile.ZipFile,
        members: Sequence[str],
        settings: Settings,
        judge_tag: bool,
        names: Callable[[str], Mapping[int, str]],
    ) -> tuple[str, list[Finding]]:
        """Returns the policy that it held the wheel to, and what it found."""


# By `Platform.binary_format`.
FORMATS: Mapping[str, BinaryFormat] = {"elf": elf, "pe": pe}
