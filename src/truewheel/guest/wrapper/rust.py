#!/opt/truewheel/frontend/bin/python -IS
"""What builds find as rustc, cargo, rustup and rustup-init. The rest is in modules, so that its bytecode is kept."""

import os
import sys

if __name__ == "__main__":
    sys.path.insert(0, "/usr/lib/truewheel")
    sys.pycache_prefix = "/job/bytecode"
    name = "rustc" if os.path.basename(sys.argv[0]) == "rustc" else "rustup"
    module = __import__(f"guest.wrapper.{name}", fromlist=["main"])
    sys.pycache_prefix = None
    sys.exit(module.main())
