#!/opt/truewheel/frontend/bin/python -IS
"""What commands find as yum, dnf, apt and apk. The host reads the command line, and decides."""

import importlib
import os
import sys
from http.client import HTTPConnection
from urllib.parse import quote


def main(program: str, *arguments: str) -> int:
    # Only once this file has been imported as a module.
    from .. import paths

    connection = HTTPConnection(*paths.RELAY_ADDRESS)
    try:
        connection.request("GET", "/".join(["/system", *(quote(os.fsencode(it), "") for it in (program, *arguments))]))
    except ConnectionRefusedError:
        # A shell and --driver have a root that was made for the job's hooks. Anyone's container of an image has not.
        is_prepared = "TRUEWHEEL" in os.environ
        have = "the project's hooks install and its" if is_prepared else "the project's"
        print(f"{program}: nothing can be added here to what {have} settings name", file=sys.stderr)
        return 0 if is_prepared else 1
    response = connection.getresponse()
    if response.status == 414:
        print(f"{program}: the command line is too long; split it in two", file=sys.stderr)
    elif response.status == 200:
        sys.stderr.buffer.write(response.read())
    return 0 if response.status == 200 else 1


if __name__ == "__main__":
    sys.path.insert(0, "/usr/lib/truewheel")
    module = importlib.import_module("guest.wrapper.package_manager")
    sys.exit(module.main(os.path.basename(sys.argv[0]), *sys.argv[1:]))
