cmake_minimum_required(VERSION 3.26)
project(sample LANGUAGES CXX)

find_package(Python REQUIRED COMPONENTS Interpreter Development.Module)
find_package(pybind11 CONFIG REQUIRED)

try_run(status compiled SOURCES ${CMAKE_CURRENT_SOURCE_DIR}/probe.cpp RUN_OUTPUT_VARIABLE probed)
if(NOT status EQUAL 0)
  message(FATAL_ERROR "the probe did not run: ${status} ${probed}")
endif()

pybind11_add_module(_native NO_EXTRAS native.cpp)
target_compile_definitions(_native PRIVATE PROBED="${probed}" PROCESSOR="${CMAKE_SYSTEM_PROCESSOR}")
install(TARGETS _native DESTINATION sample)

# As projects do that generate their stubs.
add_custom_command(
  TARGET _native POST_BUILD
  COMMAND "${Python_EXECUTABLE}" -c "import _native"
  WORKING_DIRECTORY "$<TARGET_FILE_DIR:_native>"
  VERBATIM)
