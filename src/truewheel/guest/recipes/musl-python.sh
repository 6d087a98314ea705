# CPython on musl. Arguments: the processor, and the version.
# About 2400 lines of output.
. "$(dirname "$0")/common/start.sh"

arch=$1 version=$2
triplet=$arch-linux-musl
libraries=$(echo $parts/musl-libraries*)
build_python=$parts/python-$version/bin/python${version%t}
export PATH=$(echo $parts/musl{,-$arch}/bin | tr ' ' :):${build_python%/*}:$PATH

# What configure could learn only by running a program.
answers=(
  ac_cv_file__dev_ptmx=yes ac_cv_file__dev_ptc=no ac_cv_buggy_getaddrinfo=no ac_cv_working_tzset=yes
  ac_cv_pthread_is_default=yes ac_cv_pthread_system_supported=yes ac_cv_posix_semaphores_enabled=yes
  ac_cv_broken_sem_getvalue=no ac_cv_aligned_required=no ac_cv_have_size_t_format=yes
  "ac_cv_wchar_t_signed=$("$triplet-gcc" -dM -E - < /dev/null | grep -c '__WCHAR_MIN__ 0U' | sed s/1/no/\;s/0/yes/ || true)"
)
threading=()
[ "$version" = "${version%t}" ] || threading=(--disable-gil)

unpack "python${version%t}" && cd "python${version%t}"
# Later Pythons tell musl by its <stdarg.h>, which GCC's own hides.
[ ! -f Misc/platform_triplet.c ] || sed -i '1i #define __DEFINED_va_list' Misc/platform_triplet.c
# One script serves both processors, so it always cross-compiles. Python 3.11 tells musl by the build machine's name.
# musl's own stacks are too small for a thread of Python's.
./configure --build=x86_64-build-linux-musl --host="$triplet" --prefix="$part" --with-build-python="$build_python" \
  --with-openssl="$libraries" --with-pkg-config=no --with-computed-gotos --without-ensurepip \
  --without-static-libpython --disable-test-modules "${threading[@]}" "${answers[@]}" \
  OPT="-DNDEBUG -O1" CPPFLAGS="-I$libraries/include" LDFLAGS="-L$libraries/lib -Wl,-z,stack-size=2097152"
make

# Installing would compile the library three times over.
cp Lib/compileall.py /job && : > Lib/compileall.py
make -j1 install
library=$part/lib/python$version
cp /job/compileall.py "$library"
rm -rf "$library"/{test,idlelib,turtledemo} "$library"/config-*/libpython*.a "$part"/lib/libpython*.a
# The tests of many packages use these helpers.
mkdir "$library/test" && cp -R Lib/test/{__init__.py,support} "$library/test"
"$build_python" -m compileall -qq --invalidation-mode=unchecked-hash "$library" || true
ln -s python3 "$part/bin/python"
for module in _ctypes _ssl _hashlib zlib _bz2 _lzma _sqlite3; do ls "$library/lib-dynload/$module".*-"$arch"-linux-*.so; done
