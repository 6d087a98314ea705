cmake_minimum_required(VERSION 3.18)
project(primes LANGUAGES CXX)

set(PYBIND11_FINDPYTHON ON)
find_package(pybind11 CONFIG REQUIRED)
pybind11_add_module(primes NO_EXTRAS primes.cpp)
install(TARGETS primes DESTINATION .)
