"""Turns coverage.py's data into the count of each line, in the tests' own Python.

The arguments are the file of origins, the file to write, and the folders that may hold data. The tests' own use of
coverage.py, as by pytest-cov, pauses truewheel's, so its data counts too.
"""

import glob
import json
import os
import sys
from contextlib import suppress

import coverage


def main(origins_file: str, output: str, *folders: str) -> None:
    counter = coverage.Coverage(data_file=None, config_file=False)
    for file in (it for folder in folders for it in glob.glob(os.path.join(glob.escape(folder), ".coverage*"))):
        with suppress(coverage.CoverageException):
            (data := coverage.CoverageData(file)).read()
            counter.get_data().add_lines({name: data.lines(name) or () for name in data.measured_files()})
    lines = {}
    with open(origins_file) as origins:
        for installed, source in json.load(origins).items():
            with suppress(coverage.CoverageException):
                _, statements, _, missing, _ = counter.analysis2(os.path.abspath(installed))
                lines[source] = dict.fromkeys(statements, 1) | dict.fromkeys(missing, 0)
    with open(output, "w") as written:
        json.dump(lines, written)


if __name__ == "__main__":
    main(*sys.argv[1:])
