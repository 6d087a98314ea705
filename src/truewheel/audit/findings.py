"""What an audit reports, and waiving it."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from pathlib import PurePosixPath


@dataclass(frozen=True)
class Finding:
    check: str
    # The member of the wheel, if it concerns one.
    file: str
    message: str
    hint: str = ""
    # The symbol, library, folder or source file that it is about.
    subject: str = ""
    # Such as the functions that it was found in.
    details: tuple[str, ...] = ()
    warning: bool = False
    # The entry of the `waive` setting that covers it.
    waived_by: str = ""
    # It is about the system's C++ library, of which a repair can give the wheel its own.
    is_of_cxx_runtime: bool = False

    @property
    def severity(self) -> str:
        return "waived" if self.waived_by else "warning" if self.warning else "error"

    def __str__(self) -> str:
        return f"{self.file}: {self.message}" if self.file else self.message


def float_mode(member: str, cause: str) -> Finding:
    message = f"{cause} the floating-point mode of the whole process, such as flushing subnormal numbers to zero"
    hint = "linking with -mdaz-ftz or -mpc64 does that, as -ffast-math did before GCC 13; name the flag in 'drop-flags'"
    return Finding("float-mode", member, message, hint)


def apply_waivers(findings: Iterable[Finding], waivers: Sequence[str]) -> list[Finding]:
    """A waiver is `CHECK`, or `CHECK:GLOB` for some subjects or files alone."""

    def covers(waiver: str, finding: Finding) -> bool:
        check, _, pattern = waiver.partition(":")
        names = (finding.subject, finding.file, PurePosixPath(finding.file).name)
        return check == finding.check and any(fnmatchcase(name, pattern or "*") for name in names)

    return [replace(it, waived_by=next((w for w in waivers if covers(w, it)), it.waived_by)) for it in findings]


def errors(findings: Iterable[Finding]) -> list[Finding]:
    return [finding for finding in findings if finding.severity == "error"]


def as_data(finding: Finding) -> dict[str, object]:
    return {
        "check": finding.check,
        "severity": finding.severity,
        "file": finding.file,
        "subject": finding.subject,
        "message": finding.message,
        "details": finding.details,
        "hint": finding.hint,
        "waived-by": finding.waived_by or None,
    }
