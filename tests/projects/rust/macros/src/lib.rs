use proc_macro::TokenStream;
use std::{env, fs};

/// The texts of a folder's files, which neither cargo nor rustc knows to be inputs.
#[proc_macro]
pub fn words(_: TokenStream) -> TokenStream {
    let folder = format!("{}/words", env::var("CARGO_MANIFEST_DIR").unwrap());
    let files = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let mut words: Vec<_> = files.map(|file| fs::read_to_string(file).unwrap().trim().to_owned()).collect();
    words.sort();
    format!("{:?}", words.join("+")).parse().unwrap()
}
