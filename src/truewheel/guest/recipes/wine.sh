# Debian's Wine, made to run from its own folder, and a prefix that it has set up.
# About 750 lines of output.
. "$(dirname "$0")/common/start.sh"

for package in libwine wine64 libz-mingw-w64 libc6 libgcc-s1 libunwind8 liblzma5; do
  mkdir $package && (cd $package && cmake -E tar xf $sources/$package && tar -xf data.tar.* -C "$part" --no-same-owner)
done
cd "$part"
libraries=$part/usr/lib/x86_64-linux-gnu
builtins=$libraries/wine/x86_64-windows

for program in usr/lib/wine/{wine64,wineserver64}; do
  patchelf --set-interpreter "$libraries/ld-linux-x86-64.so.2" $program
  patchelf --force-rpath --set-rpath "$libraries" $program
done
ln -sf wineserver64 usr/lib/wine/wineserver
# The server looks for its tables one folder deeper, unless it is in /usr.
ln -s . usr/share/wine/wine
mv usr/x86_64-w64-mingw32/lib/zlib1.dll "$builtins"
rm -rf usr/*-w64-mingw32 usr/share/{doc,lintian,man} "$libraries/gconv" etc
# Most of the size is symbols.
find "$builtins" -type f ! -name '*.tlb' ! -name '*.a' ! -name '*16' -print0 | sort -z |
  xargs -0 -n 50 -P "$cores" $parts/mingw/bin/x86_64-w64-mingw32-strip -v --strip-debug
"$python" "$recipes/wine/adjust.py" programs "$libraries/wine"

export WINEPREFIX=/job/prefix WINEDEBUG=-all WINEDLLOVERRIDES='mscoree,mshtml,winedbg.exe,winemenubuilder.exe='
usr/lib/wine/wine64 wineboot --init
# One drive for everything, since a path without a letter means the current one.
for name in TEMP TMP; do usr/lib/wine/wine64 reg add 'HKCU\Environment' /v $name /d 'Z:\tmp' /f; done
usr/lib/wine/wineserver -w
"$python" "$recipes/wine/adjust.py" prefix "$libraries/wine" $WINEPREFIX
mv $WINEPREFIX/drive_c/windows "$part"
ln -s "$part/windows" $WINEPREFIX/drive_c
cp -R $WINEPREFIX "$part/prefix"
