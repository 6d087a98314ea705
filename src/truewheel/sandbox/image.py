"""A root as the archive that `docker load` reads: one layer for each part, and no base image."""

import json
import stat
import tarfile
from collections.abc import Iterator, Sequence
from pathlib import Path

from truewheel.files import digest, sha256_of
from truewheel.guest.protocol import EPOCH
from truewheel.observer import Observer
from truewheel.sandbox.interface import Root, Tree

# The names of an image's layers, by which a later image finds those that the engine has already.
LAYERS_LABEL = "truewheel.layers"


def layers(root: Root) -> list[Tree]:
    return [*root.parts, Tree(root.skeleton, "/")]


def layer_names(root: Root) -> list[str]:
    return [layer.path.name for layer in layers(root)]


def image_name(root: Root) -> str:
    return f"truewheel:{digest(layer_names(root), root.variables)}"


def archive(root: Root, name: str, present: Sequence[str], scratch: Path, observer: Observer) -> Iterator[bytes]:
    """`present` is the ids of the lowest layers, which the engine holds and the archive only names.

    Layers wait on disk and are sent in pieces, since they are larger than truewheel may be.
    """
    trees, ids = layers(root), list(present)
    files = [scratch / f"{number}.tar" for number in range(len(trees))]
    for tree, file in list(zip(trees, files, strict=True))[len(present) :]:
        _write_layer(tree, file, observer)
        ids.append(f"sha256:{sha256_of(file)}")
    config = {
        "architecture": root.architecture,
        "os": "linux",
        "config": {
            "Labels": {LAYERS_LABEL: " ".join(layer_names(root))},
            "Env": [f"{variable}={value}" for variable, value in root.variables],
        },
        "rootfs": {"type": "layers", "diff_ids": ids},
    }
    manifest = [{"Config": "config.json", "RepoTags": [name], "Layers": [file.name for file in files]}]
    (scratch / "config.json").write_text(json.dumps(config))
    (scratch / "manifest.json").write_text(json.dumps(manifest))
    return _stream([*files[len(present) :], scratch / "config.json", scratch / "manifest.json"], observer)


def _write_layer(tree: Tree, file: Path, observer: Observer) -> None:
    def normalise(member: tarfile.TarInfo) -> tarfile.TarInfo:
        observer.token.check()
        mode = 0o755 if member.isdir() or member.mode & stat.S_IXUSR else 0o644
        return member.replace(mtime=EPOCH, mode=mode, uid=0, gid=0, uname="", gname="", deep=False)

    with tarfile.open(file, "w") as tar:
        tar.add(tree.path, tree.at.lstrip("/") or ".", filter=normalise)


def _stream(files: Sequence[Path], observer: Observer) -> Iterator[bytes]:
    done, total = 0, sum(file.stat().st_size for file in files)
    for file in files:
        header = tarfile.TarInfo(file.name)
        header.size = file.stat().st_size
        yield header.tobuf()
        with file.open("rb") as content:
            while chunk := content.read(1 << 20):
                observer.token.check()
                done += len(chunk)
                observer.transfer("making a Docker image", done, total)
                yield chunk
        if padding := -header.size % tarfile.BLOCKSIZE:
            yield bytes(padding)
    yield bytes(2 * tarfile.BLOCKSIZE)
