# Every recipe begins with this. Its arguments are the folder to fill and the number of cores, and then its spec's.
set -euo pipefail
part=$1 cores=$2
shift 2

parts=/opt/truewheel
sources=$parts/source
recipes=/usr/lib/truewheel/guest/recipes
python=$parts/python-3.13/bin/python
export HOME=/job SOURCE_DATE_EPOCH=1577836800 TZ=UTC LANG=C.UTF-8 PYTHONHASHSEED=0 PYTHONDONTWRITEBYTECODE=1
export MAKEFLAGS=-j$cores
cd /job

# unpack SOURCE [OPTION...]: into a folder of that name.
unpack() {
  mkdir -p "$1"
  tar -xf "$sources/$1" -C "$1" --strip-components=1 --no-same-owner "${@:2}"
}

# side_by_side FUNCTION...: a configure script keeps only one core busy.
side_by_side() {
  local started=() function process
  for function; do
    ("$function") &
    started+=($!)
  done
  for process in "${started[@]}"; do wait "$process"; done
}

# list SOURCE LICENCE GLOBS FILE...: tell the SBOM whose libraries these are, and give it the files of their licence.
list() {
  "$python" "$recipes/common/inventory.py" "$part" "$sources/pins.json" "$@"
}

# The compiler of a recipe's own programs, for those that need the toolchain `gcc`.
native_cc() {
  printf '#!/bin/sh\nexec %s/gcc/bin/x86_64-conda-linux-gnu-gcc --sysroot=%s "$@"\n' \
    $parts $parts/sysroot-2.28/x86_64-conda-linux-gnu/sysroot > /job/cc
  chmod +x /job/cc
  echo /job/cc
}
