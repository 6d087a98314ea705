# musl, zlib, GCC's runtime libraries for them, and a GCC that finds these instead of glibc's. Argument: the processor.
# About 3800 lines of output.
. "$(dirname "$0")/common/start.sh"

arch=$1
conda=$arch-conda-linux-gnu triplet=$arch-linux-musl
gcc=$(echo $parts/gcc-14*)
private=lib/gcc/$conda/$(ls "$gcc/lib/gcc/$conda")
sysroot=$part/$conda/sysroot
lib=$sysroot/usr/lib
export PATH=$part/bin:$PATH CC=$triplet-gcc AR=$triplet-ar RANLIB=$triplet-ranlib CFLAGS=-O2 CXXFLAGS=-O2

# GCC looks for everything relative to its driver. So a copy of that is a compiler of its own, which shares the rest.
make_compiler() {
  mkdir -p "$part/bin" "$part/$private" "$lib" "$sysroot/usr/include"
  ln -s lib "$sysroot/usr/lib64"
  ln -s "$gcc/libexec" "$part/libexec"
  ln -s "$gcc/$conda/bin" "$part/$conda/bin"
  for tool in "$gcc/bin/$conda"-*; do
    name=${tool#"$gcc/bin/$conda"-}
    case $name in
      gcc | g++ | cpp) cp "$tool" "$part/bin/$triplet-$name" ;;
      cc | c++ | gcc-[0-9]*) ;;
      *) ln -s "$tool" "$part/bin/$triplet-$name" ;;
    esac
  done
  cp -R "$gcc/$private"/{include,crt*.o,libgcc.a,libgcc_eh.a,libgcov.a} "$part/$private"
  for name in libgcc.a libgcc_eh.a; do
    "$triplet-objcopy" -D --strip-debug --redefine-sym __getauxval=getauxval "$part/$private/$name"
  done
  specs=$($CC -dumpspecs)
  printf '%s\n\n*self_spec:\n+ -mmusl\n\n' "$specs" > "$part/$private/specs"
  cp -R "$gcc/$conda"/sysroot/usr/include/{asm,asm-generic,linux} "$sysroot/usr/include"
}

make_musl() {
  unpack musl && cd musl
  # By Alpine's name, which musllinux wheels link to. Without the tables, the stack of a crash would end in the library.
  ./configure --target="$triplet" --prefix=/usr --syslibdir=/lib --disable-wrapper CFLAGS=-fasynchronous-unwind-tables \
    LDFLAGS="-Wl,-soname,libc.musl-$arch.so.1"
  # The static library takes the shared one's objects, which halves the work.
  make install DESTDIR="$sysroot" 'AOBJS=$(LOBJS)'
  ln -sf ../usr/lib/libc.so "$sysroot/lib/ld-musl-$arch.so.1"
  ln -s libc.so "$lib/libc.musl-$arch.so.1"
}

unpack_gcc() {
  # Debian wraps GCC's own archive in another.
  unpack gcc-14 && mkdir gcc
  tar -xf gcc-14/gcc-*.tar.xz -C gcc --strip-components=1 --no-same-owner \
    --exclude='*/testsuite/*/*' --exclude='*/gcc/*/*' --exclude='*/libgo' --exclude='*/libphobos'
}

# Only a build of the whole compiler gives libgcc. conda-forge's static one asks nothing of glibc that musl lacks.
make_unwinder() {
  mkdir unwinder && cd unwinder
  $AR x "$part/$private/libgcc_eh.a"
  "$python" "$recipes/musl/unhide.py" ./*.o
  $CC -shared -nodefaultlibs -s -Wl,-soname,libgcc_s.so.1,-z,defs,-Bsymbolic ./*.o -lc -lgcc -o "$lib/libgcc_s.so.1"
  echo 'GROUP(libgcc_s.so.1 -lgcc)' > "$lib/libgcc_s.so"
}

configure_runtime() {
  mkdir -p "build/$1" && cd "build/$1"
  "/job/gcc/$1/configure" --build=x86_64-pc-linux-gnu --host="$triplet" --prefix=/usr --with-pic \
    --disable-multilib --disable-symvers --disable-werror --disable-dependency-tracking MAKEINFO=true "${@:2}"
}

make_cxx() {
  # Without this header, configure silently leaves out std::thread.
  mkdir -p build/libgcc && cp gcc/libgcc/gthr-posix.h build/libgcc/gthr-default.h
  configure_runtime libstdc++-v3 CXX="$CC -shared-libgcc -nostdinc++" --disable-libstdcxx-pch --disable-nls \
    --with-gxx-include-dir=/c++
  grep -q 'define _GLIBCXX_HAS_GTHREADS 1' config.h
  for folder in include libsupc++ src; do make -C $folder; done
  for folder in include libsupc++ src; do make -C $folder install DESTDIR="$sysroot"; done
  mv "$sysroot/c++" "$part/$private/include"
  mv "$part/$private/include/c++"/{"$triplet","$conda"}
}

make_openmp() {
  # musl cannot load a library with this kind of thread-local data after the start.
  sed -i 's/-ftls-model=initial-exec -DUSING_INITIAL_EXEC_TLS//' gcc/libgomp/configure.tgt
  configure_runtime libgomp --disable-static FC=no
  make libgomp.la
  cp -P .libs/libgomp.so* libgomp.spec "$lib"
  cp omp.h "$part/$private/include"
}

make_atomic() {
  configure_runtime libatomic --disable-shared libat_cv_have_ifunc=no
  make libatomic.la
  cp .libs/libatomic.a "$lib"
}

make_zlib() {
  unpack zlib && cd zlib
  CFLAGS="-O2 -fPIC" ./configure --prefix=/usr
  make install DESTDIR="$sysroot"
}

make_others() { (make_zlib); (make_atomic); (make_openmp); }

make_compiler
side_by_side make_musl unpack_gcc
(make_unwinder)
side_by_side make_cxx make_others

rm -rf "$lib"/*.{la,py} "$sysroot/usr/share"
# For builds that look for zlib by pkg-config. The compiler finds it without any flag but this.
printf 'Name: zlib\nDescription: zlib\nVersion: %s\nLibs: -lz\n' "$(sed -n 's/^Version: //p' "$lib/pkgconfig/zlib.pc")" \
  > zlib.pc && mv zlib.pc "$lib/pkgconfig"
list musl MIT 'libc.* libm.a' musl/COPYRIGHT
list zlib Zlib 'libz.*' zlib/LICENSE
list gcc-14 'GPL-3.0-only WITH GCC-exception-3.1' 'libstdc++* libsupc++* libgcc* libgomp.so* libatomic.a' \
  gcc/COPYING3 gcc/COPYING.RUNTIME
