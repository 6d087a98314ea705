#!/bin/sh
# What builds find as strip, patchelf and auditwheel. See tools.py.
tool=${0##*[/-]}
# CMake, Meson and pybind11 strip on their own, but that is the repair's to do, or not.
case "$tool $* " in
  "patchelf --version ") exec /usr/lib/truewheel/patchelf --version ;;
  strip*" -o"* | strip*" --version "* | strip*" --help "* | strip*" --only-keep-debug "*) ;;
  strip*) [ -n "$TRUEWHEEL_STRIP" ] || exit 0 ;;
esac
start='import sys; sys.path.insert(0, "/usr/lib/truewheel"); from guest.wrapper.tools import main; sys.exit(main(*sys.argv[1:]))'
exec /opt/truewheel/frontend/bin/python -I -c "$start" "$tool" "$@"
