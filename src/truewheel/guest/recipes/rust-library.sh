# Rust's standard library, for a target that conda-forge has none for. Argument: the target.
# About 23 lines of output.
. "$(dirname "$0")/common/start.sh"

target=$1
lib=$part/lib/rustlib/$target/lib
# Only this build may use unstable features. The projects that link its result cannot.
export PATH=$parts/rust/bin:$parts/mingw/bin:$PATH RUSTC_BOOTSTRAP=1 CARGO_BUILD_JOBS=$cores
CARGO_TARGET_X86_64_UNKNOWN_LINUX_GNU_LINKER=$(native_cc) && export CARGO_TARGET_X86_64_UNKNOWN_LINUX_GNU_LINKER

mkdir -p crates .cargo "$lib" "$part/.inventory"
for crate in $sources/*.crate; do
  tar -xf "$crate" -C crates --no-same-owner
  printf '{"files": {}, "package": "%s"}' "$(sha256sum < "$crate" | cut -c-64)" \
    > "crates/$(basename "$crate" .crate)/.cargo-checksum.json"
done
printf 'source.crates-io.replace-with = "pinned"\nsource.pinned.directory = "/job/crates"\n' > .cargo/config.toml

cp -R $parts/rust-src/lib/rustlib/src/rust/library . && cd library
sed -i 's/^crate-type = .*/crate-type = ["rlib"]/' std/Cargo.toml
# With bitcode, which a project's link-time optimisation needs.
export RUSTFLAGS="-Zforce-unstable-if-unmarked -Cembed-bitcode=yes --remap-path-prefix=/job/= -Awarnings"
__CARGO_DEFAULT_LIB_METADATA=truewheel cargo build --frozen --release --target "$target" \
  -p std -p proc_macro --features std/panic-unwind,std/backtrace
cp "target/$target"/release/deps/*.{rlib,rmeta} "$lib"

case $target in
  *-windows-gnu)
    for name in rsbegin rsend; do
      rustc --target "$target" --emit=obj -O -Awarnings "rtstartup/$name.rs" -o "$lib/$name.o"
    done
    ;;
  # A static program asks for LLVM's unwinder, and GCC's does the same.
  *) echo 'INPUT(-lgcc_eh)' > "$lib/libunwind.a" ;;
esac

sed "s/\"name\": \"rust-src\"/\"name\": \"rust-std-$target\"/" $parts/rust-src/.inventory/packages.json \
  > "$part/.inventory/packages.json"
cp -R $parts/rust-src/.inventory/rust-src "$part/.inventory/rust-std-$target"
