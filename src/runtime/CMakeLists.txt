cmake_minimum_required(VERSION 3.20...4.0)
project(tapegrad LANGUAGES CXX)

option(TAPEGRAD_WARNINGS_AS_ERRORS "Fail on any compiler warning" OFF)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
# Link-time optimisation could move code that needs AVX ahead of the check of the CPU.
set(CMAKE_INTERPROCEDURAL_OPTIMIZATION OFF)

# Both are headers only, so a cross build may take them from outside its sysroot.
find_path(EIGEN_INCLUDE_DIR Eigen/Core PATH_SUFFIXES eigen3 CMAKE_FIND_ROOT_PATH_BOTH)
find_path(DLPACK_INCLUDE_DIR dlpack/dlpack.h CMAKE_FIND_ROOT_PATH_BOTH)
if(NOT EIGEN_INCLUDE_DIR OR NOT DLPACK_INCLUDE_DIR)
  message(FATAL_ERROR
    "tapegrad needs the headers of Eigen 3.4 or later (${EIGEN_INCLUDE_DIR}) and of DLPack (${DLPACK_INCLUDE_DIR}).\n"
    "  Debian, Ubuntu: apt install libeigen3-dev libdlpack-dev\n"
    "  conda-forge:    conda install eigen dlpack\n"
    "If they are installed elsewhere, add their prefix to CMAKE_PREFIX_PATH.")
endif()

find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)
find_package(pybind11 3.0 CONFIG REQUIRED)
find_package(Threads REQUIRED)

# Integers wrap, as NumPy's do. Nothing reads errno or the floating-point status flags, and saying so lets loops that
# compare or take roots be vectorised; unlike fast-math, it changes no value.
add_compile_options(-Wall -Wextra -Wpedantic $<$<BOOL:${TAPEGRAD_WARNINGS_AS_ERRORS}>:-Werror>
                    -fwrapv -fno-trapping-math -fno-math-errno -ffunction-sections -fdata-sections)

# With a sanitiser's instrumentation, GCC takes every move of a std::variant for a read of uninitialised memory.
include(CheckCXXSymbolExists)
check_cxx_symbol_exists(__SANITIZE_ADDRESS__ "" TAPEGRAD_SANITIZED)
if(TAPEGRAD_SANITIZED AND CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
  add_compile_options(-Wno-maybe-uninitialized)
endif()

# MinGW's takes the vector in a std::variant that holds something else for one that is freed.
if(MINGW)
  add_compile_options(-Wno-free-nonheap-object)
endif()

# Every file compiles alone, but most of that time would go on the same headers and templates, so each group of files
# is compiled as one. A group takes only the optimisation that pays for its time in a release build.
function(add_group name)
  cmake_parse_arguments(PARSE_ARGV 1 group "EIGEN" "LEVEL" "FILES;EXCEPT;GCC")
  file(GLOB sources CONFIGURE_DEPENDS ${group_FILES})
  list(TRANSFORM group_EXCEPT PREPEND ${PROJECT_SOURCE_DIR}/)
  list(REMOVE_ITEM sources ${group_EXCEPT} "")
  add_library(${name} OBJECT ${sources})
  set_target_properties(${name} PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
  target_include_directories(${name} PUBLIC ${PROJECT_SOURCE_DIR} PRIVATE python/tapegrad/include)
  target_include_directories(${name} SYSTEM PUBLIC ${DLPACK_INCLUDE_DIR})
  target_compile_options(${name} PRIVATE
    "$<$<CONFIG:Release>:-O${group_LEVEL};$<$<CXX_COMPILER_ID:GNU>:${group_GCC}>>")
  if(group_EIGEN)
    target_include_directories(${name} SYSTEM PRIVATE ${EIGEN_INCLUDE_DIR})
    target_compile_definitions(${name} PRIVATE EIGEN_FAST_MATH=0 EIGEN_DONT_PARALLELIZE EIGEN_NO_IO)
  endif()
endfunction()

set(rules core/ops/decompositions.cpp core/ops/linear_systems.cpp)
# Each op, however small, passes through all of this.
add_group(runtime FILES core/*.cpp core/engines/*.cpp EXCEPT core/foreign.cpp LEVEL 3)
# Their plain loops need the vectoriser of -O3, and their schemas and rules need none of its inlining.
add_group(ops FILES core/ops/*.cpp EXCEPT ${rules} LEVEL 2 GCC -fvect-cost-model=dynamic)
# These are written in vectors already, so -O3 would only multiply the code for their last few elements.
add_group(vectors FILES core/simd/*.cpp LEVEL 2 GCC -fpeel-loops)
add_group(linalg FILES core/linalg/*.cpp core/eigen/*.cpp LEVEL 2 EIGEN)
# These run once for each trace, call or iteration, never for each element.
add_group(extensions FILES core/control/*.cpp core/passes/*.cpp core/parallel/*.cpp core/foreign.cpp capi/*.cpp ${rules}
          LEVEL 1)
# The macros of Windows's headers must not reach the other files.
set_source_files_properties(capi/loader.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
# No vector is passed from one file to another, so how it would be passed does not matter.
target_compile_options(vectors PRIVATE -Wno-psabi)

# The bindings are not where the time goes at run time, but at -O3 they would be at compile time.
file(GLOB binding_sources CONFIGURE_DEPENDS bindings/*.cpp)
pybind11_add_module(_core ${binding_sources})
target_compile_options(_core PRIVATE $<$<CONFIG:Release>:-O2>)
target_link_libraries(_core PRIVATE runtime ops vectors linalg extensions Threads::Threads ${CMAKE_DL_LIBS})
target_compile_definitions(_core PRIVATE TAPEGRAD_VERSION="${SKBUILD_PROJECT_VERSION_FULL}")
set_target_properties(_core PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
set_source_files_properties(bindings/entry.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)

check_cxx_symbol_exists(__x86_64__ "" TAPEGRAD_X86_64)
if(TAPEGRAD_X86_64)
  # -march alone would not undo an earlier -mavx2 or -mbmi2. -mno-sse3 turns off every later vector extension too.
  set_source_files_properties(bindings/entry.cpp PROPERTIES COMPILE_OPTIONS
    "-march=x86-64;-mno-sse3;-mno-avx;-mno-bmi;-mno-bmi2;-mno-lzcnt;-mno-movbe;-mno-popcnt")
endif()

if(CMAKE_SYSTEM_NAME STREQUAL "Linux")
  target_link_options(_core PRIVATE LINKER:--gc-sections LINKER:--version-script=${PROJECT_SOURCE_DIR}/bindings/exports.map)
endif()

install(TARGETS _core LIBRARY DESTINATION tapegrad)
