# Scanning every C++20 file for modules runs the compiler twice, and keeps it from the cache.
set(CMAKE_CXX_SCAN_FOR_MODULES OFF CACHE BOOL "Scan C++ sources for imports of modules")
include(/job/cross.cmake OPTIONAL)
