#!/opt/truewheel/frontend/bin/python -IS
"""What builds find as gcc, rustc, cargo and the like. The rest is in modules, since only those have bytecode."""

import os
import sys

_MODULES = {"rustc": "rustc", "cargo": "rustup", "rustup": "rustup", "rustup-init": "rustup"}
_MODULES |= {"ninja": "ninja", "ninja-build": "ninja"}

if __name__ == "__main__":
    sys.path.insert(0, "/usr/lib/truewheel")
    name = _MODULES.get(os.path.basename(sys.argv[0]), "compiler")
    status = __import__(f"guest.wrapper.{name}", fromlist=["main"]).main()
    for stream in filter(None, (sys.stdout, sys.stderr)):
        stream.flush()
    # Python's own ending would add a fifth to the wrapper's time.
    os._exit(status or 0)
