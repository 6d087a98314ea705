"""A release's provenance: an in-toto statement with the predicate of SLSA 1. It is not signed."""

import re
from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Any

import msgspec

from truewheel.locks.model import ProjectLock, Served, ServedPin
from truewheel.release.manifest import Manifest


def subjects(manifest: Manifest) -> list[dict[str, Any]]:
    names = dict.fromkeys([*manifest.distributions, *(name for build in manifest.builds for name in build.symbols)])
    found: dict[str, dict[str, Any]] = {
        it: {"name": it, "digest": {"sha256": manifest.files[it].sha256}} for it in names
    }
    if manifest.gathered:
        hermetic = {build.wheel for build in manifest.builds}
        for wheel in manifest.wheels:
            found[wheel]["annotations"] = {"hermetic": wheel in hermetic}
    return list(found.values())


def statement(manifest: Manifest, lock: ProjectLock, sandbox: str, start: float, end: float) -> dict[str, Any]:
    source: dict[str, Any] = {"name": manifest.sdist, "digest": {"sha256": manifest.files[manifest.sdist].sha256}}
    # Without the repository's address, which may hold credentials and differs from clone to clone.
    commit = [{"name": manifest.tag or "HEAD", "digest": {"gitCommit": manifest.commit}}] if manifest.commit else []
    jobs = {
        it.job: {"wheel": it.wheel, "python": it.python, "configs": it.configs, "settings": it.settings}
        for it in manifest.builds
    }
    parameters = {"source": (commit or [source])[0], "jobs": jobs, "gathered": manifest.gathered}
    # They went into the release as they were, and nothing here says how they were made.
    gathered = [{"name": it.wheel, "digest": {"sha256": manifest.files[it.wheel].sha256}} for it in manifest.gathered]
    lent = [{"name": it, "digest": {"sha256": manifest.files[it].sha256}} for it in manifest.loans]
    return {
        "_type": "https://in-toto.io/Statement/v1",
        "subject": subjects(manifest),
        "predicateType": "https://slsa.dev/provenance/v1",
        "predicate": {
            "buildDefinition": {
                "buildType": "urn:truewheel:release:v1",
                "externalParameters": msgspec.to_builtins(parameters),
                "internalParameters": {"sandbox": sandbox, "driver": manifest.driver},
                "resolvedDependencies": [*commit, source, *lent, *gathered, *_packages(lock)],
            },
            "runDetails": {
                "builder": {"id": "urn:truewheel:builder", "version": {"truewheel": manifest.truewheel}},
                "metadata": {"startedOn": _time(start), "finishedOn": _time(end)},
            },
        },
    }


def _packages(lock: ProjectLock) -> list[dict[str, Any]]:
    parts = (*lock.toolchains, *lock.packages)
    python = [*(pin for it in lock.resolutions for pin in it.files), *(pin for part in parts for pin in part.wheels)]
    found = {(pin.file, pin.purl, pin.sha256) for pin in python}
    found |= {(pin.file, pin.purl, pin.sha256) for part in parts for pin in part.packages}
    found |= {(pin.file, pin.purl, pin.sha256) for part in parts for pin in part.files}
    found |= {(pin.file, it.purl(pin), pin.sha256) for it in lock.served for pin in it.pins if pin.sha256}
    files = [{"name": name, "uri": purl, "digest": {"sha256": sha256}} for name, purl, sha256 in sorted(found)]
    repositories = dict.fromkeys(record for record in lock.served if record.service == "git")
    return [*files, *(commit for record in repositories for commit in _commits(record))]


def _commits(record: Served) -> Iterator[dict[str, Any]]:
    """Its first pin names the repository. An annotated tag has a second pin, for its commit."""
    first, ids = record.pins[0], {pin.name.removesuffix("^{}"): pin.version for pin in record.pins}
    for name, commit in ids.items():
        if re.fullmatch("[0-9a-f]{40,64}", commit):
            uri = record.purl(ServedPin(first.name, commit, first.file))
            yield {
                "name": first.file if name == first.name else f"{first.file} {name}",
                "uri": uri,
                "digest": {"gitCommit": commit},
            }


def _time(seconds: float) -> str:
    return f"{datetime.fromtimestamp(seconds, UTC):%Y-%m-%dT%H:%M:%SZ}"
