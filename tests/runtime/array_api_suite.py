"""Runs the array API standard's own test suite on the tapegrad that this Python imports.

Options that this does not know go to pytest. `array_api_xfails.txt` lists the expected failures, with their reasons.
"""

import argparse
import os
import subprocess
import sys
from pathlib import Path

REPOSITORY = "https://github.com/data-apis/array-api-tests"
COMMIT = "55fcc60179efa2680ddd6cd926ddf17b83530e2b"
MISSING_DTYPES = "int8,int16,uint8,uint16,uint32,uint64"


def download(folder):
    """The suite reads the signatures and the special cases from the standard's text, which is its submodule."""
    folder.mkdir(parents=True, exist_ok=True)
    steps = (
        ["init"],
        ["fetch", "--depth=1", REPOSITORY, COMMIT],
        ["checkout", COMMIT],
        ["submodule", "update", "--init"],
    )
    for command, *arguments in steps:
        subprocess.run(["git", command, "--quiet", *arguments], cwd=folder, check=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--checkout", type=Path, required=True, help="the suite's folder; it is downloaded if absent")
    parser.add_argument("--examples", default="20", help="how many inputs each test draws (default: %(default)s)")
    options, others = parser.parse_known_args()
    if not (options.checkout / "array-api/src").is_dir():
        download(options.checkout)
    xfails = Path(__file__).resolve().with_name("array_api_xfails.txt")
    command = [sys.executable, "-m", "pytest", "--rootdir=.", "-c", "pytest.ini", "-o", "testpaths=array_api_tests"]
    command += [f"--xfails-file={xfails}", f"--max-examples={options.examples}"]
    env = os.environ | {"ARRAY_API_TESTS_MODULE": "tapegrad", "ARRAY_API_TESTS_SKIP_DTYPES": MISSING_DTYPES}
    return subprocess.call([*command, "--derandomize", "--disable-deadline", *others], cwd=options.checkout, env=env)


if __name__ == "__main__":
    sys.exit(main())
