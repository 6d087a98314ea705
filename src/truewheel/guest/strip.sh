#!/bin/sh
# What builds find as `strip`. CMake, Meson and pybind11 strip on their own, which would undo `strip = false`.
case " $* " in
  *" -o"* | *" --version "* | *" --help "* | *" --only-keep-debug "*) ;;
  *) [ -z "$TRUEWHEEL_KEEP_SYMBOLS" ] || exit 0 ;;
esac
exec /usr/lib/truewheel/strip "$@"
