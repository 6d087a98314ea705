"""Adds one source to a part's inventory, in the form of `protocol.Package`."""

import json
import shutil
import sys
from pathlib import Path


def main(folder: str, pins: str, name: str, licence: str, globs: str, *licence_files: str) -> None:
    part = Path(folder)
    (licences := part / ".inventory" / name).mkdir(parents=True)
    for file in licence_files:
        shutil.copy(file, licences)
    version, purl, sha256 = json.loads(Path(pins).read_bytes())[name]
    libraries = sorted(str(path.relative_to(part)) for glob in globs.split() for path in part.rglob(glob))
    entry = {"name": name, "version": version, "purl": purl, "sha256": sha256, "licence": licence}
    listing = licences.with_name("packages.json")
    earlier = json.loads(listing.read_bytes()) if listing.exists() else []
    listing.write_text(json.dumps([*earlier, entry | {"libraries": libraries, "has_headers": False}]))


if __name__ == "__main__":
    main(*sys.argv[1:])
