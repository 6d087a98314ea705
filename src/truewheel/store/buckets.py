"""The kinds of entries that the store has, each in a folder of its own."""

import re
from dataclasses import dataclass
from typing import Literal

Kind = Literal[
    "prefixes", "conda-packages", "downloads", "built", "environments", "compiler-cache", "results", "failed",
    "resolutions", "conda-index", "skeletons", "emulation", "image-files", "history", "logs", "crates", "repositories",
    "recipes", "last-builds",
]  # fmt: skip
# The store's own records of its entries and of the runs that use them. Exported pipelines name the folder of
# checksums, `seals`, among what they cache.
Bookkeeping = Literal["scratch", "locks", "used", "seals"]

# Each entry's name ends in a digest, by which it is told from any file of the user's.
ENTRY = re.compile(r"(.+-)?([0-9a-f]{24}|[0-9a-f]{64})(\.\w+)?")


@dataclass(frozen=True)
class Bucket:
    content: str
    # It enters the names of entries that outlast a version of truewheel. Raise it with any change to what they hold.
    version: int = 1
    # A library fills it, and it is one entry without a name.
    is_whole: bool = False
    # It is fetched again whenever it is used, so pruning always takes it.
    is_passing: bool = False


BUCKETS: dict[Kind, Bucket] = {
    "prefixes": Bucket("Installed toolchains and packages", version=5),
    "recipes": Bucket("Toolchains that were compiled here, such as musl and its Pythons"),
    "conda-packages": Bucket("The conda packages that those are linked from", is_whole=True),
    "downloads": Bucket("Wheels and sdists of requirements, and the files that builds download"),
    "repositories": Bucket("The commits that builds clone"),
    "crates": Bucket("Rust's crates"),
    "built": Bucket("Wheels of requirements that have only an sdist"),
    "environments": Bucket("Python environments", version=4),
    "compiler-cache": Bucket("Object files, for each project"),
    "results": Bucket("Wheels that passed, with their logs"),
    "failed": Bucket("Sandboxes of failed jobs, for `truewheel shell`"),
    "last-builds": Bucket("The last wheel of each job that `truewheel test` built"),
    "resolutions": Bucket("The versions chosen for projects without a lock"),
    "conda-index": Bucket("conda-forge's index", is_whole=True, is_passing=True),
    "skeletons": Bucket("The links that make a root"),
    "emulation": Bucket("The compiled parts of truewheel's code for sandboxes"),
    "image-files": Bucket("Layers of images for cibuildwheel"),
    "history": Bucket("What each job was last built from, and the digests of projects' files"),
    "logs": Bucket("Logs of locks, failed releases and rebuilds"),
}
