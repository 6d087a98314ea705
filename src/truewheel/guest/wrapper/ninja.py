"""What builds find as ninja. It has the largest sources compiled first, so that none is left to run alone at the end.

Of the commands that are equally far from the end, ninja starts the one that its file names first.
"""

import _signal
import os
import sys

from .compiler import SOURCE_SUFFIXES

_NINJA = "/usr/lib/truewheel/ninja"


def largest_first(text: bytes, folder: str) -> bytes:
    """Each compile's statement takes the place of another's, unless a setting between them could change its meaning."""
    blocks: list[list[bytes]] = [[]]
    for line in text.splitlines(keepends=True):
        if line[:1] != b" " and not (blocks[-1] and blocks[-1][-1].endswith(b"$\n")):
            blocks.append([])
        blocks[-1].append(line)
    stretches: list[dict[int, int]] = [{}]
    for place, block in enumerate(blocks[1:], 1):
        if block[0].startswith(b"build "):
            source = os.fsdecode([b"", b"", *block[0].partition(b": ")[2].split()[:2]][-1])
            if source.endswith(SOURCE_SUFFIXES) and os.path.isfile(path := os.path.join(folder, source)):
                stretches[-1][place] = os.path.getsize(path)
        elif block[0].strip() and not block[0].startswith(b"#"):
            stretches.append({})
    moves = {
        place: other for it in stretches for place, other in zip(it, sorted(it, key=lambda at: -it[at]), strict=True)
    }
    return b"".join(line for place in range(len(blocks)) for line in blocks[moves.get(place, place)])


def main() -> int:
    args = sys.argv[1:]
    folder = args[args.index("-C") + 1] if "-C" in args[:-1] else "."
    manifest = os.path.join(folder, "build.ninja")
    is_build = os.path.isfile(manifest) and not any(arg.startswith(("-t", "-f", "--version")) for arg in args)
    if is_build and os.access(manifest, os.W_OK):
        with open(manifest, "rb") as file:
            text, status = file.read(), os.fstat(file.fileno())
        if text.endswith(b"\n") and (ordered := largest_first(text, folder)) != text:
            with open(partial := f"{manifest}.{os.getpid()}", "wb") as file:
                file.write(ordered)
            # Or ninja would think that it must configure again.
            os.utime(partial, ns=(status.st_atime_ns, status.st_mtime_ns))
            os.replace(partial, manifest)
    # Python ignores it, and the commands must not.
    _signal.signal(_signal.SIGPIPE, _signal.SIG_DFL)
    os.execv(_NINJA, [sys.argv[0], *args])
