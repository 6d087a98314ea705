"""A root as the archive that `docker load` reads: one layer for each part, and no base image."""

import json
import stat
import tarfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from truewheel.files import digest, sha256_of
from truewheel.guest.protocol import EPOCH
from truewheel.observer import Observer
from truewheel.sandbox.interface import Root, Tree

# The names and sizes of an image's layers, by which a later image finds those that the engine has already.
LAYERS_LABEL, SIZES_LABEL = "truewheel.layers", "truewheel.sizes"
_OCI = "application/vnd.oci.image"


class Blob(NamedTuple):
    digest: str
    size: int

    @property
    def member(self) -> str:
        return f"blobs/{self.digest.replace(':', '/')}"


def layers(root: Root) -> list[Tree]:
    return [*root.parts, Tree(root.skeleton, "/")]


def layer_names(root: Root) -> list[str]:
    return [layer.path.name for layer in layers(root)]


def image_name(root: Root) -> str:
    # Engines complete a name that has no host in different ways.
    return f"localhost/truewheel:{digest(layer_names(root), root.variables)}"


def archive(root: Root, name: str, held: Mapping[str, Blob], scratch: Path, observer: Observer) -> Iterator[bytes]:
    """In Docker's own format, which every engine reads.

    `held` is the layers that the engine has, by name, which the archive leaves out. In this format, only Docker's
    classic store allows that.
    """
    blobs = _write_layers(root, held, scratch, observer)
    (scratch / "config.json").write_text(json.dumps(_config(root, blobs)))
    manifest = [{"Config": "config.json", "RepoTags": [name], "Layers": [blob.member for blob in blobs]}]
    (scratch / "manifest.json").write_text(json.dumps(manifest))
    return _stream(scratch, observer)


def oci_archive(root: Root, name: str, held: Mapping[str, Blob], scratch: Path, observer: Observer) -> Iterator[bytes]:
    """As an OCI image layout, whose missing layers containerd and Podman look for among their own."""

    def add(kind: str, document: object) -> dict[str, object]:
        (scratch / "new").write_text(json.dumps(document))
        return {"mediaType": f"{_OCI}.{kind}.v1+json", **_keep(scratch / "new")._asdict()}

    blobs = _write_layers(root, held, scratch, observer)
    manifest = {
        "schemaVersion": 2,
        "mediaType": f"{_OCI}.manifest.v1+json",
        "config": add("config", _config(root, blobs)),
        "layers": [{"mediaType": f"{_OCI}.layer.v1.tar", **blob._asdict()} for blob in blobs],
    }
    names = dict.fromkeys(("io.containerd.image.name", "org.opencontainers.image.ref.name"), name)
    index = {"schemaVersion": 2, "manifests": [add("manifest", manifest) | {"annotations": names}]}
    (scratch / "index.json").write_text(json.dumps(index))
    (scratch / "oci-layout").write_text(json.dumps({"imageLayoutVersion": "1.0.0"}))
    return _stream(scratch, observer)


def _config(root: Root, blobs: Sequence[Blob]) -> dict[str, object]:
    labels = {LAYERS_LABEL: " ".join(layer_names(root)), SIZES_LABEL: " ".join(str(blob.size) for blob in blobs)}
    return {
        "architecture": root.architecture,
        "os": "linux",
        "config": {"Labels": labels, "Env": [f"{variable}={value}" for variable, value in root.variables]},
        "rootfs": {"type": "layers", "diff_ids": [blob.digest for blob in blobs]},
    }


def _write_layers(root: Root, held: Mapping[str, Blob], scratch: Path, observer: Observer) -> list[Blob]:
    """They wait on disk and are sent in pieces, since they are larger than truewheel may be."""

    def normalise(member: tarfile.TarInfo) -> tarfile.TarInfo:
        observer.token.check()
        mode = 0o755 if member.isdir() or member.mode & stat.S_IXUSR else 0o644
        return member.replace(mtime=EPOCH, mode=mode, uid=0, gid=0, uname="", gname="", deep=False)

    def write(tree: Tree) -> Blob:
        with tarfile.open(scratch / "new", "w") as tar:
            tar.add(tree.path, tree.at.lstrip("/") or ".", filter=normalise)
        return _keep(scratch / "new")

    return [held.get(tree.path.name) or write(tree) for tree in layers(root)]


def _keep(file: Path) -> Blob:
    blob = Blob(f"sha256:{sha256_of(file)}", file.stat().st_size)
    (place := file.parent / blob.member).parent.mkdir(parents=True, exist_ok=True)
    file.rename(place)
    return blob


def _stream(folder: Path, observer: Observer) -> Iterator[bytes]:
    files = sorted(path for path in folder.rglob("*") if path.is_file())
    done, total = 0, sum(file.stat().st_size for file in files)
    for file in files:
        header = tarfile.TarInfo(str(file.relative_to(folder)))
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
