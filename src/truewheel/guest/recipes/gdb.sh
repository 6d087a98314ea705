# Debian's gdb for every processor, made to run from its own folder.
# About 20 lines of output.
. "$(dirname "$0")/common/start.sh"

for package in $(ls $sources | grep -v pins.json); do
  echo "$package"
  mkdir $package && (cd $package && cmake -E tar xf $sources/$package && tar -xf data.tar.* -C "$part" --no-same-owner)
done
cc=$(native_cc)
binutils=$parts/gcc/bin/x86_64-conda-linux-gnu
cd "$part"
libraries=$part/usr/lib/x86_64-linux-gnu
gdb=usr/bin/gdb-multiarch
rm -rf usr/bin/gdb usr/share/{doc,lintian,man} "$libraries/gconv" etc

# Tracing, colouring and downloading symbols would take forty more packages. Empty libraries stand in for theirs.
$binutils-nm -D --undefined-only $gdb | awk '{ print $2 }' > /job/wanted
grep -E '^(bt_|pt_|debuginfod_)|srchilite' /job/wanted > /job/unused
sed -E 's/@.*//; s/.*/void &(void) {}/' /job/unused > /job/unused.c
sed -nE 's/(.*)@(.*)/\2 { \1; };/p' /job/unused | sort | awk '$1 == last { sub(/ };$/, "", line); line = line " " $3 " };"; next }
  { if (line) print line; line = $0; last = $1 } END { print line }' > /job/versions
for name in $(patchelf --print-needed $gdb); do
  [ -e "$libraries/$name" ] || $cc -shared -fPIC -nostdlib /job/unused.c -Wl,--version-script=/job/versions,-soname,$name -o "$libraries/$name"
done

mkdir -p bin
cat > bin/gdb <<END
#!/bin/sh
PYTHONHOME=$part/usr exec $libraries/ld-linux-x86-64.so.2 --library-path $libraries $part/$gdb \\
  --data-directory=$part/usr/share/gdb -iex 'set style sources off' "\$@"
END
chmod +x bin/gdb
