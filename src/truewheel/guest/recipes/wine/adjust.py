"""Changes to Wine's programs, and to the prefix that they have set up."""

import hashlib
import re
import sys
from pathlib import Path

_COMPLAINT = b"Wine cannot find the FreeType font library."


def programs(wine: Path) -> None:
    # As Debian's install script does. Wine takes only a file with this mark for its own.
    content = bytearray((zlib := wine / "x86_64-windows/zlib1.dll").read_bytes())
    content[64:96] = b"Wine builtin DLL".ljust(32, b"\0")
    zlib.write_bytes(content)
    # No variable silences it, and it would be in the output of every program that a test starts.
    graphics = wine / "x86_64-unix/win32u.so"
    graphics.write_bytes(graphics.read_bytes().replace(_COMPLAINT, b"\0" + _COMPLAINT[1:]))


def prefix(wine: Path, folder: Path) -> None:
    """Its copies of Wine's files become links."""
    originals = {_digest(path): path for path in sorted(wine.glob("x86_64-windows/*"))}
    for path in [path for path in folder.glob("drive_c/**/*") if path.is_file() and not path.is_symlink()]:
        if original := originals.get(_digest(path)):
            path.unlink()
            path.symlink_to(original)
    for device in folder.glob("dosdevices/*"):
        if device.name not in ("c:", "z:"):
            device.unlink()
    for name in ("wineserver", ".update-timestamp"):
        (folder / name).unlink(missing_ok=True)
    (folder / ".update-timestamp").write_text("disable\n")
    for registry in folder.glob("*.reg"):
        text = re.sub(r"(?m)^#time=.*\n", "", registry.read_text())
        registry.write_text(re.sub(r"(?m)^(\[.*\]) \d+$", r"\1 1577836800", text))


def _digest(path: Path) -> bytes:
    return hashlib.sha256(path.read_bytes()).digest()


if __name__ == "__main__":
    globals()[sys.argv[1]](*map(Path, sys.argv[2:]))
