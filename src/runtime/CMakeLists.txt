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

# Every file compiles alone, but most of that time would go on the same headers and templates, so they go in groups.
file(GLOB runtime_sources CONFIGURE_DEPENDS core/*.cpp core/engines/*.cpp)
file(GLOB op_sources CONFIGURE_DEPENDS core/ops/*.cpp)
file(GLOB rule_sources core/ops/decompositions.cpp core/ops/linear_systems.cpp)
list(REMOVE_ITEM op_sources ${rule_sources})
file(GLOB kernel_sources CONFIGURE_DEPENDS core/eigen/*.cpp)
add_library(core OBJECT ${op_sources} ${runtime_sources} ${kernel_sources})
set_source_files_properties(${runtime_sources} PROPERTIES UNITY_GROUP runtime)
set_source_files_properties(${op_sources} PROPERTIES UNITY_GROUP ops)
set_source_files_properties(${kernel_sources} PROPERTIES UNITY_GROUP eigen)
set_target_properties(core PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
target_include_directories(core PUBLIC ${PROJECT_SOURCE_DIR})
target_include_directories(core SYSTEM PUBLIC ${DLPACK_INCLUDE_DIR} PRIVATE ${EIGEN_INCLUDE_DIR})
target_compile_definitions(core PRIVATE EIGEN_FAST_MATH=0 EIGEN_DONT_PARALLELIZE EIGEN_NO_IO)

# These are written in vectors already, so -O3 would only multiply the code for their last few elements. No vector is
# passed between files, so how it would be passed does not matter.
file(GLOB vector_sources CONFIGURE_DEPENDS core/simd/*.cpp)
add_library(vectors OBJECT ${vector_sources})
set_target_properties(vectors PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
target_compile_options(vectors PRIVATE -Wno-psabi $<$<CONFIG:Release>:-O2 $<$<CXX_COMPILER_ID:GNU>:-fpeel-loops>>)
target_include_directories(vectors PRIVATE ${PROJECT_SOURCE_DIR})

# Likewise, on Eigen's vector types.
file(GLOB linalg_sources CONFIGURE_DEPENDS core/linalg/*.cpp)
add_library(linalg OBJECT ${linalg_sources})
set_target_properties(linalg PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
target_compile_options(linalg PRIVATE $<$<CONFIG:Release>:-O2>)
target_include_directories(linalg PRIVATE ${PROJECT_SOURCE_DIR})
target_include_directories(linalg SYSTEM PRIVATE ${EIGEN_INCLUDE_DIR})
target_compile_definitions(linalg PRIVATE EIGEN_FAST_MATH=0 EIGEN_DONT_PARALLELIZE EIGEN_NO_IO)

# These run once for each trace, call or iteration, never for each element, so they are compiled for a short build.
file(GLOB extension_sources CONFIGURE_DEPENDS core/control/*.cpp core/passes/*.cpp core/parallel/*.cpp capi/*.cpp)
add_library(extensions OBJECT ${extension_sources} ${rule_sources})
set_target_properties(extensions PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
target_compile_options(extensions PRIVATE $<$<CONFIG:Release>:-O1>)
target_include_directories(extensions PRIVATE ${PROJECT_SOURCE_DIR} python/tapegrad/include)

# The bindings are not where the time goes at run time, but at -O3 they would be at compile time.
file(GLOB binding_sources CONFIGURE_DEPENDS bindings/*.cpp)
pybind11_add_module(_core ${binding_sources})
target_compile_options(_core PRIVATE $<$<CONFIG:Release>:-O2>)
target_link_libraries(_core PRIVATE core vectors linalg extensions Threads::Threads ${CMAKE_DL_LIBS})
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
