extern "C" {
    fn from_c() -> i32;
}

pub fn number() -> i32 {
    unsafe { from_c() }
}
