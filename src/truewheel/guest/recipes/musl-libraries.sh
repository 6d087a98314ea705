# The static libraries behind a musl CPython's ctypes, ssl, bz2, lzma and sqlite3. Argument: the processor.
# Only tests run this code, so it is compiled for a short wait more than for speed.
# About 2270 lines of output.
. "$(dirname "$0")/common/start.sh"

arch=$1
triplet=$arch-linux-musl
export PATH=$(echo $parts/musl{,-$arch}/bin | tr ' ' :):$PATH
export CC=$triplet-gcc AR=$triplet-ar RANLIB=$triplet-ranlib CFLAGS="-O1 -fPIC"
mkdir -p "$part"/{include,lib}

configure() {
  ./configure --build=x86_64-pc-linux-gnu --host="$triplet" --prefix="$part" --disable-shared --disable-dependency-tracking "$@"
}

make_openssl() {
  unpack openssl --exclude='*/test/recipes' --exclude='*/fuzz/corpora' && cd openssl
  perl Configure "linux-$arch" --prefix="$part" --libdir=lib --openssldir=/etc/ssl \
    no-{shared,module,apps,docs,tests,asm,async,legacy,quic,dtls,cmp,cms,ct,ts,srp,comp,ec2m,slh-dsa} \
    no-{aria,bf,camellia,cast,idea,mdc2,rc2,seed,sm2,sm4,whirlpool}
  make install_dev
}

make_sqlite() {
  cc=$(native_cc)
  unpack sqlite3 && cd sqlite3
  # Its one source file is generated, by programs of its own and Tcl.
  PATH=$PATH:$parts/python-3.13/bin CC=$cc CFLAGS=-O0 ./configure --disable-tcl --enable-fts5
  PATH=$PATH:$parts/python-3.13/bin make sqlite3.c
  $CC $CFLAGS -DSQLITE_ENABLE_{FTS4,FTS5,RTREE,MATH_FUNCTIONS,COLUMN_METADATA} -c sqlite3.c
  $AR rcs "$part/lib/libsqlite3.a" sqlite3.o
  cp sqlite3.h "$part/include"
}

make_bzip2() {
  unpack bzip2 && cd bzip2
  make libbz2.a CC="$CC" AR="$AR" RANLIB="$RANLIB" CFLAGS="$CFLAGS"
  cp libbz2.a "$part/lib" && cp bzlib.h "$part/include"
}

make_lzma() {
  unpack xz-utils && cd xz-utils
  configure --disable-nls
  make -C src/liblzma install
}

make_ffi() {
  unpack libffi && cd libffi
  configure --disable-docs --disable-multi-os-directory --disable-exec-static-tramp
  make install
}

make_others() { (make_sqlite); (make_bzip2); (make_lzma); (make_ffi); }

side_by_side make_openssl make_others
rm -rf "$part/share" "$part"/lib/*.la
