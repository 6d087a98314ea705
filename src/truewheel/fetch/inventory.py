"""Noting, in an installed part, which package each library came from and under what licence."""

import json
import re
import shutil
from dataclasses import asdict
from pathlib import Path

from truewheel.guest import paths, protocol
from truewheel.locks.model import PartLock

_LIBRARY = re.compile(r"\.(a|so(\.[\w.]+)?|lib|dll)$")


def write_inventory(lock: PartLock, prefix: Path) -> None:
    """It reads conda's own records, so those must still be in the prefix."""
    inventory = prefix / paths.INVENTORY
    inventory.mkdir(exist_ok=True)
    # A recipe lists what it has made.
    if lock.spec.recipe:
        return
    packages = []
    for pin in lock.packages:
        name, version, build = pin.name_version_build
        record = json.loads((prefix / f"conda-meta/{name}-{version}-{build}.json").read_bytes())
        info, files = Path(record["extracted_package_dir"], "info"), record["files"]
        licences = {str(path.relative_to(info / "licenses")): path for path in sorted(info.glob("licenses/**/*"))}
        # GCC's libraries install theirs instead.
        licences = licences or {Path(file).name: prefix / file for file in files if file.startswith("share/licenses/")}
        for file, path in licences.items():
            if path.is_file() and not path.is_symlink():
                (copy := inventory / name / file).parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(path, copy)
        packages.append(
            protocol.Package(
                name=name,
                version=version,
                purl=pin.purl,
                sha256=pin.sha256,
                licence=json.loads((info / "index.json").read_bytes()).get("license") or "",
                libraries=sorted(filter(_LIBRARY.search, files)),
                has_headers=any(file.startswith(("include/", "Library/include/")) for file in files),
            )
        )
    (inventory / protocol.INVENTORY_FILE).write_text(json.dumps(list(map(asdict, packages))))
