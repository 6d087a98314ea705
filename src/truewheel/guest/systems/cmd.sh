#!/bin/sh
# `cmd /c LINE` runs a line as cibuildwheel does on Windows. As an argument, Wine would escape its quotes.
TRUEWHEEL_LINE=$2 exec /opt/truewheel/venv/bin/python -ISc '
import os, re, subprocess, sys
line = re.sub(r"Z:/[^\s\"]*", lambda path: path[0].replace("/", os.sep), os.environ.pop("TRUEWHEEL_LINE"))
sys.exit(subprocess.call(line, shell=True))'
