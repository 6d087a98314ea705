"""Putting finished wheels in the output folder, and their debug symbols in theirs."""

import re
import shutil
from collections.abc import Collection
from pathlib import Path

from truewheel.errors import JobError
from truewheel.files import replacing, sha256_of
from truewheel.pipeline.receipts import Receipts
from truewheel.plan.jobs import Job
from truewheel.results import Wheel
from truewheel.sandbox.outputs import output_path


class Delivery:
    def __init__(self, out: Path, reports: Path | None = None, receipts: Receipts | None = None) -> None:
        """A folder that is new for this run needs no `receipts`."""
        self.out = out
        self._symbols = (reports or out) / "symbols"
        self.receipts = receipts
        self._writers: dict[Path, str] = {}

    def deliver(self, job: Job, wheel: Path, symbols: Path) -> Wheel:
        """`symbols` is a folder of files that are named by build id. It need not exist."""
        path, sha256 = self.out / job.label / wheel.name, sha256_of(wheel)
        if (writer := self._writers.setdefault(path, job.name)) != job.name:
            raise JobError(f"{writer} has written {path} already", hint="two jobs must not give a wheel the same name")
        if self.receipts:
            self.receipts.check_free(path)
        names = sorted(file.name for file in symbols.glob("*") if re.fullmatch(r"[0-9a-f]{4,}\.debug", file.name))
        # The layout that debuggers search.
        copies = {self._symbols / ".build-id" / name[:2] / name[2:]: output_path(symbols, name) for name in names}
        self._forget_symbols(wheel.name, copies)
        for copy, original in {**copies, path: wheel}.items():
            with replacing(copy) as partial:
                shutil.copyfile(original, partial)
        if self.receipts:
            self.receipts.write(job, path, sha256)
        python, abi, platforms = wheel.stem.split("-")[-3:]
        # The other platforms of a compressed tag are older spellings of this one.
        platform = max(platforms.split("."), key=lambda name: name.startswith(f"{job.target.family}_"))
        return Wheel(path, f"{python}-{abi}-{platform}", wheel.stat().st_size, sha256, tuple(copies))

    def _forget_symbols(self, wheel: str, new: Collection[Path]) -> None:
        """Those that only the wheel's last build had. A list for each wheel says which are whose."""
        if not new:
            return
        listing = self._symbols / f"{wheel}.txt"
        earlier = set(listing.read_text().split()) if listing.exists() else set()
        with replacing(listing) as partial:
            partial.write_text("".join(f"{path.relative_to(self._symbols)}\n" for path in new))
        unused = earlier.difference(*(other.read_text().split() for other in self._symbols.glob("*.whl.txt")))
        for path in self._symbols.glob(".build-id/*/*.debug") if unused else ():
            if str(path.relative_to(self._symbols)) in unused:
                path.unlink(missing_ok=True)


def gather_symbols(wheel: Wheel) -> dict[str, Path]:
    """Its delivered symbols, by the names that `deliver` expects."""
    return {path.parent.name + path.name: path for path in wheel.symbols}
