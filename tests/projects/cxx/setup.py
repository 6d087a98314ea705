import subprocess

from setuptools import Extension, setup

subprocess.run("c++ -shared -fPIC -static-libstdc++ engine.cpp -o sample/libengine.so", shell=True, check=True)
engine = {"libraries": ["engine"], "library_dirs": ["sample"], "runtime_library_dirs": ["$ORIGIN"]}
setup(
    packages=["sample"],
    package_data={"sample": ["lib*.so"]},
    ext_modules=[Extension("sample._native", ["native.cpp"], **engine)],
)
