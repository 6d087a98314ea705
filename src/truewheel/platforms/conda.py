"""What conda's solver is told of the system that a spec is for."""

from truewheel.platforms.manylinux import GLIBCS


def virtual_packages(subdir: str, glibc: str) -> dict[str, str]:
    systems = {"linux": {"__unix": "0", "__linux": GLIBCS.get(glibc, "4.18"), "__glibc": glibc}, "win": {"__win": "10"}}
    return systems.get(subdir.partition("-")[0], {})
