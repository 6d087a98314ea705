#!/bin/sh
# What builds find as python3-config. The real one must be called by its own path, and in a cross build is the target's.
exec "$(python -c 'import sys; print(sys.base_prefix)')/bin/python3-config" "$@"
