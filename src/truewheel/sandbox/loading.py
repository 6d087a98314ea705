"""The images that an engine holds: sending only the layers that it lacks, and removing them again."""

import operator
import re
from collections.abc import Collection, Mapping
from contextlib import suppress
from itertools import takewhile
from typing import Any

from docker.errors import APIError, ImageNotFound

from truewheel.errors import MachineError
from truewheel.sandbox import image
from truewheel.sandbox.engine import Engine
from truewheel.sandbox.interface import Root
from truewheel.sandbox.volumes import labels
from truewheel.store.disk import Store

_OWN_NAME = re.compile(r"(localhost/)?truewheel:[0-9a-f]{24}|<none>:<none>")


def ensure_image(engine: Engine, root: Root, store: Store) -> None:
    if _has(engine, root):
        return
    # One at a time, so that each finds the layers of the one before.
    with store.lock("docker-load"):
        if _has(engine, root):
            return
        held = _held_layers(engine, root)
        problem = _send(engine, root, held, store)
        if problem and held:
            # Someone has removed them since.
            problem = _send(engine, root, {}, store)
    if problem:
        raise MachineError(f"the Docker engine cannot load an image: {problem}")


def remove_images(engine: Engine, entries: Collection[str], *, dry_run: bool) -> int:
    """Those that hold any of these entries of the store, unless they were given a name. Returns how many."""
    count = 0
    for found in _images(engine):
        is_named = not all(map(_OWN_NAME.fullmatch, found.get("RepoTags") or []))
        if not is_named and any(name in entries for name in found["Labels"][image.LAYERS_LABEL].split()):
            # The engine refuses while a container uses it.
            with suppress(APIError):
                if not dry_run:
                    engine.api.remove_image(found["Id"])
                count += 1
    return count


def _images(engine: Engine, label: str = image.LAYERS_LABEL) -> list[dict[str, Any]]:
    return list(engine.api.images(filters={"label": label}))


def _has(engine: Engine, root: Root) -> bool:
    try:
        engine.api.inspect_image(image.image_name(root))
    except ImageNotFound:
        return False
    return True


def _finds_layers_by_digest(engine: Engine) -> bool:
    """Docker's classic store knows a layer only together with all those below it."""
    return engine.is_podman or engine.has_containerd_store


def _held_layers(engine: Engine, root: Root) -> dict[str, image.Blob]:
    names, held = image.layer_names(root), dict[str, image.Blob]()
    for other in _images(engine, image.SIZES_LABEL):
        # One that came from a registry has the same labels, but containerd holds its layers compressed.
        if not any(map(_OWN_NAME.fullmatch, other.get("RepoTags") or [])):
            continue
        theirs, sizes = (other["Labels"][label].split() for label in (image.LAYERS_LABEL, image.SIZES_LABEL))
        lowest = names[: sum(takewhile(bool, map(operator.eq, names, theirs)))]
        if new := set(theirs).intersection(names if _finds_layers_by_digest(engine) else lowest) - held.keys():
            with suppress(ImageNotFound):
                blobs = map(image.Blob, engine.api.inspect_image(other["Id"])["RootFS"]["Layers"], map(int, sizes))
                held |= {name: blob for name, blob in zip(theirs, blobs, strict=True) if name in new}
    return held


def _send(engine: Engine, root: Root, held: Mapping[str, image.Blob], store: Store) -> str:
    """Returns the engine's complaint, if it has one."""
    name, pack = image.image_name(root), image.oci_archive if _finds_layers_by_digest(engine) else image.archive
    with store.scratch() as scratch:
        try:
            archive = pack(root, name, held, scratch, store.observer)
            for event in store.observer.token.wait_for(lambda: list(engine.api.load_image(archive))):
                if "error" in event:
                    return str(event["error"])
            if engine.has_containerd_store:
                # It takes an image whose layers it cannot find or unpack, and says so only when one is used.
                engine.api.remove_container(engine.api.create_container(name, ["true"], labels=labels(store))["Id"])
        except APIError as error:
            return str(error.explanation)
    return ""
