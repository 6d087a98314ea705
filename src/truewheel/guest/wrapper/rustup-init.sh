#!/bin/sh
# What a command gets when it downloads rustup's installer.
[ -x /usr/bin/rustup-init ] && exec /usr/bin/rustup-init "$@"
if [ -e /job/compiler ]; then
  echo 'error: this installs Rust, which the job does not have; set languages = ["rust"]' >&2
  exit 1
fi
echo 'warning: tests run without compilers, so Rust is not installed' >&2
mkdir -p "${CARGO_HOME:-$HOME/.cargo}" && : >"${CARGO_HOME:-$HOME/.cargo}/env"
