"""What an ordinary pipeline keeps between its runs. A release keeps nothing."""

from collections.abc import Sequence
from datetime import date

from truewheel import __version__
from truewheel.ci.cells import Cell
from truewheel.files import digest, sha256_of
from truewheel.locks import toolchains
from truewheel.plan.lock import FILE
from truewheel.roots.layouts import build_layout, runtime_layout
from truewheel.source.project import Project
from truewheel.store.disk import FORMAT

# Resolutions are left out, or a pipeline would never see a new release.
DOWNLOADS = ("conda-packages", "downloads", "crates", "repositories")
BUILT = ("compiler-cache", "results", "history", "built", "recipes", "seals")


def folders(store: str, kinds: Sequence[str]) -> list[str]:
    return [f"{store}/{FORMAT}/{kind}" for kind in kinds]


def downloads_key(project: Project, cells: Sequence[Cell], today: date) -> str:
    """Without a lock, what a job downloads changes as others make releases, so the key lasts for a week."""
    facts: list[object] = []
    for job in (cell.job for cell in cells if cell.job):
        parts = sorted({*build_layout(job).toolchains, *runtime_layout(job, job.target, for_tests=True).toolchains})
        locked = [toolchains.read_lock(name) for name in parts if name in toolchains.names()]
        needs = [job.build_needs, job.test_needs, job.build_packages, job.test_packages]
        facts += [locked, job.chosen_toolchains, needs, job.settings.download_hosts]
    lock = project.find(FILE)
    crates = project.find("Cargo.lock"), project.find(project.tree / "Cargo.lock"), *project.folder.glob("*/Cargo.lock")
    pinned = [sha256_of(path) for path in (lock, *crates) if path]
    return digest(__version__, facts, sorted(pinned), None if lock else list(today.isocalendar()[:2]))
