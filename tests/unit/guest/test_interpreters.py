"""Which Python runs what, where the job's own is too old for the guest."""

from pathlib import Path

from truewheel import guest
from truewheel.guest import paths

_GUEST = Path(guest.__file__).parent


def test_no_program_of_the_guest_runs_on_the_jobs_python():
    starts = {path.name: path.read_text().partition("\n")[0] for path in _GUEST.rglob("*.py")}
    assert {name: line for name, line in starts.items() if line.startswith(f"#!{paths.VENV}")} == {}
