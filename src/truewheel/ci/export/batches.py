"""From cells to the jobs that build them."""

import re
from collections import Counter
from dataclasses import replace

from truewheel.ci.cells import Cell, units
from truewheel.ci.export import steps
from truewheel.ci.export.handed import handed_job
from truewheel.ci.export.model import Batch, Pipeline, Row, row_of
from truewheel.ci.export.options import Options

# How setup.py, scikit-build-core and maturin are told to make a wheel without an ABI.
_NO_ABI = re.compile(r"""py3-none|["'](py2\.)?py3["']|bindings': '(bin|cffi|uniffi)""")


def batches(pipeline: Pipeline, most_rows: int | None = None) -> dict[str, tuple[Batch, list[Row]]]:
    """By a name that can be a job's id."""
    options = Options(pipeline.project)
    alike: list[tuple[Batch, list[Row]]] = []
    for unit in units(_sharing(pipeline)):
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


def _sharing(pipeline: Pipeline) -> list[Cell]:
    """Run apart, cells whose wheel has no ABI would give other bytes under one name. Together they build it once."""
    script, tools = pipeline.project.find("setup.py"), pipeline.project.table("tool")
    tables = [tools.get(it) for it in ("scikit-build", "maturin")] if isinstance(tools, dict) else []
    if not _NO_ABI.search(f"{tables} {script.read_text(encoding='utf-8', errors='replace') if script else ''}"):
        return list(pipeline.cells)
    return [replace(cell, may_share_wheel=True) if cell.handover else cell for cell in pipeline.cells]
