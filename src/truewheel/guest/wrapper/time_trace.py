"""Reading what Clang's -ftime-trace wrote."""

import json
from pathlib import Path

_KINDS = {"Source": "header", "InstantiateClass": "template", "InstantiateFunction": "template"}
# A heavy file has a hundred thousand, and the short ones decide no ranking.
_MOST_KEPT = 500
_LONGEST_NAME = 300


def read_time_trace(path: Path) -> list[tuple[str, str, float, float]]:
    """The kind and name of the longest spans, with their start and end in seconds from the compiler's start."""
    if not path.exists():
        return []
    spans, begun = [], []
    for event in json.loads(path.read_text(errors="replace"))["traceEvents"]:
        if event["name"] not in _KINDS:
            continue
        # A header has an event for each end, and a template one for both.
        if event["ph"] == "b":
            begun.append(event)
            continue
        first = begun.pop() if event["ph"] == "e" else event
        name = first.get("args", {}).get("detail", "")
        if event["name"] == "Source":
            name = str(Path(name).resolve()).rpartition("/include/")[2].removeprefix("/project/")
        end = event["ts"] + event.get("dur", 0)
        spans.append((_KINDS[event["name"]], name[:_LONGEST_NAME], first["ts"] / 1e6, end / 1e6))
    longest = sorted(spans, key=lambda span: span[2] - span[3])[:_MOST_KEPT]
    return sorted(longest, key=lambda span: (span[2], -span[3]))
