"""The processes that have led to this one, on Linux."""

import os


def lineage(pid: int) -> "list[int]":
    """Beginning with `pid`, which is this one's."""
    found = [pid, os.getppid()]
    while found[-1] > 1:
        try:
            with open(f"/proc/{found[-1]}/stat", "rb") as file:
                found.append(int(file.read().rpartition(b")")[2].split()[1]))
        except OSError:
            break
    return [it for it in found if it > 1]
