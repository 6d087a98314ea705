//! A module without PyO3, which would take half a minute to compile.
#![allow(unexpected_cfgs)]
use std::ffi::{c_char, c_int, c_void, CString};

type Object = *mut c_void;

#[repr(C)]
struct Method(*const c_char, unsafe extern "C" fn(Object, Object) -> Object, c_int, usize);

extern "C" {
    fn PyUnicode_FromString(text: *const c_char) -> Object;
    fn PyModuleDef_Init(definition: *mut [usize; 13]) -> Object;
}

unsafe extern "C" fn answer(_: Object, _: Object) -> Object {
    let flags = [("own", cfg!(own_flag)), ("avx2", cfg!(target_feature = "avx2")), ("checks", cfg!(debug_assertions))];
    let set: Vec<_> = flags.iter().filter(|it| it.1).map(|it| it.0).collect();
    let text = CString::new(format!("{} {} {}", macros::words!(), parts::number(), set.join("+"))).unwrap();
    PyUnicode_FromString(text.as_ptr())
}

#[no_mangle]
unsafe extern "C" fn PyInit__native() -> Object {
    const NO_ARGUMENTS: c_int = 4;
    let methods = [Method(c"answer".as_ptr(), answer, NO_ARGUMENTS, 0), Method(std::ptr::null(), answer, 0, 0)];
    let (name, methods) = (c"_native".as_ptr() as usize, Box::into_raw(Box::new(methods)) as usize);
    PyModuleDef_Init(Box::leak(Box::new([1, 0, 0, 0, 0, name, 0, 0, methods, 0, 0, 0, 0])))
}
