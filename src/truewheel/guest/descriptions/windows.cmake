include(${CMAKE_CURRENT_LIST_DIR}/toolchain.cmake)
# These hold the programs and libraries of Linux, which CMake on Windows would find, and could not use.
set(CMAKE_FIND_USE_CMAKE_SYSTEM_PATH OFF)
list(APPEND CMAKE_IGNORE_PATH /opt/truewheel/venv/bin Z:/opt/truewheel/venv/bin)
