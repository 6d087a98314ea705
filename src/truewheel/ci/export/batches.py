"""From cells to the jobs that build them."""

from collections import Counter

from truewheel.ci.cells import units
from truewheel.ci.export import steps
from truewheel.ci.export.handed import handed_job
from truewheel.ci.export.model import Batch, Pipeline, Row, row_of
from truewheel.ci.export.options import Options


def batches(pipeline: Pipeline, most_rows: int | None = None) -> dict[str, tuple[Batch, list[Row]]]:
    """By a name that can be a job's id."""
    options = Options(pipeline.project)
    alike: list[tuple[Batch, list[Row]]] = []
    for unit in units(pipeline.cells):
        if unit[0].job:
            batch, row = Batch("hermetic", "linux", (steps.hermetic(pipeline, unit),)), row_of(unit)
        else:
            batch, row = handed_job(pipeline, unit, options)
        fitting = (rows for it, rows in alike if it == batch and len(rows) != most_rows)
        if rows := next((rows for rows in fitting if rows[0].variables.keys() == row.variables.keys()), None):
            rows.append(row)
        else:
            alike.append((batch, [row]))
    named, counts = {}, Counter[str]()
    for batch, rows in alike:
        counts[batch.kind] += 1
        named[batch.kind if counts[batch.kind] == 1 else f"{batch.kind}-{counts[batch.kind]}"] = batch, rows
    return named
