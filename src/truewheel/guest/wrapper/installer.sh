#!/bin/sh
# What commands find as uv, uvx and pipx. It installs the real program on first use, like any package of a hook's.
set -e
name=${0##*/}
package=${name%x}
[ "$name" = pipx ] && package=pipx
home=/job/installers/$package
if [ ! -x "$home/bin/$name" ]; then
  # nox asks this whenever it starts, only to learn whether there is a uv.
  [ "$*" != "self version --output-format json" ] || exit 1
  python=/opt/truewheel/venv/bin/python
  "$python" -m venv --without-pip "$home"
  PIP_CONSTRAINT= "$python" -m pip --python "$home/bin/python" install --quiet --only-binary=:all: "$package" >&2
fi
# As in the manylinux images, what pipx installs is on the path.
export PIPX_BIN_DIR="${PIPX_BIN_DIR:-/usr/local/bin}"
exec "$home/bin/$name" "$@"
