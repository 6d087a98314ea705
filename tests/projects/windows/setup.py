import sys

from setuptools import Extension, setup

assert sys.platform == "win32"
native = Extension(
    "sample._native",
    ["native.cpp", "version.rc"],
    define_macros=[("FOLDER", '"a\\\\b"')],
    libraries=["engine", "Ws2_32"],
    extra_compile_args=["/EHsc", "/W4", "/wd4100", "/bigobj", "/J", "/fp:precise"],
    extra_link_args=["/OPT:REF", "ucrt.lib"],
)
setup(
    packages=["sample"],
    ext_modules=[native],
    libraries=[("parts", {"sources": ["parts\\sum.c"], "cflags": ["/openmp"]})],
)
