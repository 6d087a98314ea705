"""The fewest entries of a matrix that give exactly the old wheels."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, TypeVar

from truewheel.migrate import history
from truewheel.migrate import options as cibw
from truewheel.migrate.layout import Changes
from truewheel.migrate.model import Wheel
from truewheel.platforms import BUILD_MACHINE
from truewheel.platforms.builds import SYSTEMS, Build, Interpreter

T = TypeVar("T")
K = TypeVar("K")


def matrix(wheels: Sequence[Wheel], own: Changes, handed: Sequence[Wheel], options: Changes) -> dict[str, Any]:
    """Its keys, in the order in which they are written. `wheels` are the hermetic ones."""
    hermetic = [wheel for wheel in wheels if wheel.build.platform == BUILD_MACHINE.family]
    rows = by_pythons((wheel.build.arch, wheel.build.interpreter) for wheel in hermetic)
    top: dict[str, Any] = {"python": rows[0][1], "archs": rows[0][0]} if rows else {}
    if runners := [it.runner.labels for it in (*wheels, *handed) if _suits_truewheel(it)]:
        top["runs-on"] = _one_or_all(Counter(runners).most_common(1)[0][0])
    pins = Counter(history.pin_of(wheel.release) for wheel in handed)
    if pins and "" not in pins:
        top["cibuildwheel-version"] = pins.most_common(1)[0][0]
    if secrets := sorted({name for wheel in (*wheels, *handed) for name in wheel.secrets}):
        top["secrets"] = secrets

    entries = []
    more = [it for it in wheels if it not in hermetic or own[it.build] or it.build.arch not in top["archs"]]
    for (system, settings), alike in grouped(
        more, lambda it: (it.build.platform, tuple(own[it.build].items()))
    ).items():
        configs = "" if system == BUILD_MACHINE.family else system
        for archs, pythons in by_pythons((wheel.build.arch, wheel.build.interpreter) for wheel in alike):
            entries.append({"configs": configs, "archs": archs, "python": pythons, "settings": _table(settings)})
    groups = grouped(handed, lambda it: (it.runner.labels, history.pin_of(it.release), _told(it.build, options)))
    for (labels, pin, _), alike in groups.items():
        for cells, builds in _platform_entries([wheel.build for wheel in alike]):
            told = _table(sorted({pair for build in builds for pair in options[build].items()}))
            entries.append(cells | {"runs-on": _one_or_all(labels), "cibuildwheel-version": pin, "cibuildwheel": told})
    order = ["", "linux", *SYSTEMS]
    entries.sort(key=lambda entry: order.index(str(entry.get("platform", ""))))
    implied = {key: top.get(key) for key in ("python", "cibuildwheel-version")}
    return top | {
        "include": [{key: it for key, it in entry.items() if it and it != implied.get(key)} for entry in entries]
    }


def _told(build: Build, options: Changes) -> tuple[tuple[str, str], ...]:
    """An image's option names its architecture, which need not keep two builds from sharing an entry."""
    return tuple(("image" if key == cibw.image_option(build) else key, text) for key, text in options[build].items())


def _suits_truewheel(wheel: Wheel) -> bool:
    return wheel.runner.system == "linux" and not wheel.runner.is_arm and bool(wheel.runner.labels)


def _platform_entries(builds: Sequence[Build]) -> Iterator[tuple[dict[str, Any], list[Build]]]:
    def pythons_on(platform: str, arch: str) -> set[Interpreter]:
        return {build.interpreter for build in builds if (build.platform, build.arch) == (platform, arch)}

    def platform_of(build: Build) -> str:
        is_both = "linux" in build.platform and pythons_on("manylinux", build.arch) == pythons_on(
            "musllinux", build.arch
        )
        return "linux" if is_both else build.platform

    for platform, alike in grouped(builds, platform_of).items():
        for archs, pythons in by_pythons((build.arch, build.interpreter) for build in alike):
            yield {"platform": platform, "archs": archs, "python": pythons}, [it for it in alike if it.arch in archs]


def by_pythons(pairs: Iterable[tuple[str, Interpreter]]) -> list[tuple[list[str], list[str]]]:
    """Lists of architectures and of Pythons, whose products are the pairs."""
    order = list(dict.fromkeys(arch for system in SYSTEMS.values() for arch in system.archs))
    by_arch = grouped(sorted(set(pairs), key=lambda pair: (order.index(pair[0]), pair[1])), lambda pair: pair[0])
    rows = grouped(by_arch, lambda arch: tuple(str(python) for _, python in by_arch[arch]))
    return [(archs, list(pythons)) for pythons, archs in rows.items()]


def grouped(things: Iterable[T], key: Callable[[T], K]) -> dict[K, list[T]]:
    groups: dict[K, list[T]] = {}
    for thing in things:
        groups.setdefault(key(thing), []).append(thing)
    return groups


def _table(pairs: Iterable[tuple[str, str]]) -> dict[str, Any]:
    return {key: cibw.readable(key, text) for key, text in pairs}


def _one_or_all(labels: Sequence[str]) -> str | list[str]:
    return labels[0] if len(labels) == 1 else list(labels)
