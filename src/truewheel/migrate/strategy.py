"""The jobs that GitHub makes of a `strategy.matrix`."""

import math
from itertools import product
from typing import Any

from truewheel.migrate.documents import items, table, text_of
from truewheel.migrate.model import Unreadable
from truewheel.migrate.unknown import cannot_know, is_known

# GitHub allows 256, once `exclude` has been applied.
_MOST = 20_000


def combinations(matrix: Any) -> list[dict[str, Any]]:
    """Of a matrix whose expressions have been evaluated."""
    for value in (matrix, *table(matrix).values()):
        if not is_known(value):
            raise Unreadable(f"its matrix cannot be evaluated: {cannot_know(value)}")
    axes = {key: items(values) for key, values in table(matrix).items() if key not in ("include", "exclude")}
    if math.prod(map(len, axes.values())) > _MOST:
        raise Unreadable("its matrix has more jobs than GitHub allows")
    excluded, included = (list(map(table, items(table(matrix).get(key)))) for key in ("exclude", "include"))
    crossed = [dict(zip(axes, values, strict=True)) for values in product(*axes.values())] if axes else []
    crossed = [job for job in crossed if not any(entry and _covers(job, entry) for entry in excluded)]
    added = []
    for entry in included:
        # An entry extends each job whose own values it would not change. If there is none, it is a job itself.
        extended = [job for job in crossed if all(_covers(job[key], entry[key]) for key in entry if key in axes)]
        for job in extended:
            job.update({key: value for key, value in entry.items() if key not in axes})
        if not extended:
            added.append(entry)
    return [*crossed, *added] if matrix else [{}]


def _covers(value: Any, pattern: Any) -> bool:
    if isinstance(pattern, dict):
        return all(key in table(value) and _covers(value[key], item) for key, item in pattern.items())
    if isinstance(pattern, list):
        return isinstance(value, list) and len(pattern) <= len(value) and all(map(_covers, value, pattern))
    return text_of(value).lower() == text_of(pattern).lower()
