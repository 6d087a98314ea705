#!/bin/sh
# What builds find as `strip`. CMake, Meson and pybind11 strip on their own, but that is the repair's to do, or not.
case " $* " in
  *" -o"* | *" --version "* | *" --help "* | *" --only-keep-debug "*) ;;
  *) [ -n "$TRUEWHEEL_STRIP" ] || exit 0 ;;
esac
exec /usr/lib/truewheel/strip "$@"
