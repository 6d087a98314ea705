"""What stands before the version in a project's tags."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from truewheel.source import git

_RECENT = 20


@dataclass(frozen=True)
class Tags:
    # Those of its tags that end in a version, the newest first.
    prefixes: tuple[str, ...] = ()

    @classmethod
    def of(cls, root: Path | None) -> "Tags":
        names = git.run(root, "tag", "--list", "--sort=-creatordate").splitlines() if root else []
        found = (re.fullmatch(r"(.*?)(?<![\d.])\d+(\.\d+)+([.-]?[a-z]+\.?\d*)*", name) for name in names)
        return cls(tuple(match[1] for match in found if match)[:_RECENT])

    def prefix(self, patterns: Sequence[str]) -> str | None:
        """For a workflow that these patterns of tags start."""
        literals = [re.split(r"[*\[?+\d]", it.replace("\\", ""))[0] for it in patterns if not it.startswith("!")]
        fitting = [it for it in self.prefixes if not literals or it.startswith(tuple(literals))]
        if fitting:
            # One stray tag does not decide.
            return max(fitting[:5], key=fitting[:5].count)
        return next((it for it in literals if it), "" if any(re.match(r"[\[\d]", it) for it in patterns) else None)
