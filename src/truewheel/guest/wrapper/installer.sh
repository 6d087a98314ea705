#!/bin/sh
# What commands find as uv, uvx and pipx. It installs the real program on first use, like any package of a hook's.
set -e
name=${0##*/}
package=${name%x}
[ "$name" = pipx ] && package=pipx
home=/job/installers/$package
if [ ! -x "$home/bin/$name" ]; then
  python=/opt/truewheel/venv/bin/python
  "$python" -m venv --without-pip "$home"
  PIP_CONSTRAINT= "$python" -m pip --python "$home/bin/python" install --quiet --only-binary=:all: "$package" >&2
fi
exec "$home/bin/$name" "$@"
