"""The crates of a build that cibuildwheel runs. Nothing answers in its container, so all that are pinned go into it."""

from pathlib import Path

import msgspec

from truewheel.fetch.crates_manifest import Entry, page_path
from truewheel.guest import paths
from truewheel.sandbox.answers import Answerer

_CONFIG = f"""\
source.crates-io.replace-with = "truewheel"
source.truewheel.local-registry = "{paths.CARGO_SETTINGS}"
"""


def write_registry(folder: Path, answerer: Answerer) -> None:
    def read(subject: str) -> bytes:
        body = answerer(f"cargo/{subject}").body
        return body.read_bytes() if isinstance(body, Path) else body

    (folder / "config.toml").write_text(_CONFIG)
    (folder / "index").mkdir()
    for path in map(page_path, read("names").decode().split()):
        (page := folder / "index" / path).parent.mkdir(parents=True, exist_ok=True)
        page.write_bytes(lines := read(path))
        for entry in msgspec.json.Decoder(Entry).decode_lines(lines):
            (folder / entry.pin.file).write_bytes(read(f"crates/{entry.name}/{entry.vers}/download"))
