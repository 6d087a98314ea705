use std::{env, process::Command};

fn main() {
    let out = env::var("OUT_DIR").unwrap();
    let script = "$CC -fPIC -c number.c -o $OUT_DIR/number.o && ar crsD $OUT_DIR/libnumber.a $OUT_DIR/number.o";
    assert!(Command::new("sh").args(["-c", script]).status().unwrap().success());
    println!("cargo::rustc-link-search=native={out}\ncargo::rustc-link-lib=static=number");
}
