#!/bin/bash
# Runs a program of Windows: the first argument or, through a link in an environment's bin/, its namesake in Scripts/.
wine=/opt/truewheel/wine
export WINEPREFIX=/run/truewheel/wine WINEDEBUG=${WINEDEBUG:--all}
# Wine's own C runtime lacks functions that NumPy needs, and Microsoft's lies beside python.exe.
WINEDLLOVERRIDES='ucrtbase=n,b;mscoree,mshtml,winedbg.exe,winemenubuilder.exe='
# A sandbox has no devices. Asking the first of these for a file's volume would make each stat() three times as slow.
export WINEDLLOVERRIDES+=';mountmgr.sys,winebus.sys,winehid.sys,wineusb.sys,winebth.sys,plugplay.exe='

if [ "$1" = --start ] && [ "${0##*/}" = wine.sh ]; then
  [ ! -e $WINEPREFIX ] || exit 0
  # Its services would keep the output of whichever program started them open.
  cp -R $wine/prefix $WINEPREFIX && chmod -R u+w $WINEPREFIX && $wine/usr/lib/wine/wineserver -p &&
    $wine/usr/lib/wine/wine64 $wine/windows/system32/hostname.exe < /dev/null &> /dev/null
  exit
fi

case ${0##*/} in
  wine.sh) ;;
  python3) set -- "${0%/*}/../Scripts/python.exe" "$@" ;;
  *) set -- "${0%/*}/../Scripts/${0##*/}.exe" "$@" ;;
esac

IFS=: read -ra folders <<< "$PATH:$(< /etc/dll-folders)"
WINEPATH=
for folder in "${folders[@]}"; do
  if [ "$folder" = /usr/bin ]; then
    WINEPATH+='C:\windows\system32;Z:/usr/lib/truewheel/bridges;'
  elif [ -d "$folder/../Scripts" ]; then
    WINEPATH+="Z:${folder%/*}/Scripts;"
  elif [ -d "$folder" ]; then
    WINEPATH+="Z:$folder;"
  fi
done
export WINEPATH=${WINEPATH//\//\\}
for name in PYTHONPATH _PYPROJECT_HOOKS_BACKEND_PATH CMAKE_PREFIX_PATH PKG_CONFIG_LIBDIR PKG_CONFIG_PATH; do
  if [[ ${!name} == *:* && ${!name} != *[A-Z]:[\\/]* ]]; then export "$name=${!name//:/;}"; fi
done
program=${1/\/bin\/..\//\/}
exec $wine/usr/lib/wine/wine64 "$program" "${@:2}"
