# A sysroot for MinGW whose code agrees with MSVC's, which built Python, and needs no DLL that Windows lacks.
# About 2 lines of output.
. "$(dirname "$0")/common/start.sh"

triplet=x86_64-w64-mingw32
export PATH=$parts/mingw/bin:$PATH
sysroot=$part/$triplet/sysroot
mkdir -p "$sysroot"
cp -Rs $parts/mingw/$triplet/sysroot/usr "$sysroot"

# Links search this folder first, so they find only the static form of each of the compiler's libraries.
rm "$sysroot"/usr/lib/lib*pthread.dll.a
ln -s $parts/mingw/lib/gcc/$triplet/*/lib{stdc++,gomp,atomic,quadmath}.a "$sysroot/usr/lib"
"$python" "$recipes/mingw-sysroot/long_double.py" "$sysroot/usr" "$part"

$triplet-gcc -O2 -Wall -Wextra -Werror -municode -s "$recipes/mingw-sysroot/bridge.c" -o "$part/bridge.exe"
$(native_cc) -O2 -Wall -Wextra -Werror -shared -fPIC -s "$recipes/mingw-sysroot/includes.c" -o "$part/includes.so"
