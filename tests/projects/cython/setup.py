from Cython.Build import cythonize
from setuptools import setup

setup(packages=["sample"], ext_modules=cythonize("sample/_native.pyx"), cffi_modules=["bind.py:ffi"])
