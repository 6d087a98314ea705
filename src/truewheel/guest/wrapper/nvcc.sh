#!/bin/sh
# What builds find as nvcc. See nvcc.py.
start='import sys; sys.path.insert(0, "/usr/lib/truewheel"); from guest.wrapper.nvcc import main; sys.exit(main(*sys.argv[1:]))'
exec /opt/truewheel/frontend/bin/python -ISc "$start" "$@"
