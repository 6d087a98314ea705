from cffi import FFI

ffi = FFI()
ffi.cdef("int twice(int);")
ffi.set_source("sample._bound", "static int twice(int number) { return 2 * number; }")
