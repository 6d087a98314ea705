cmake_minimum_required(VERSION 3.20...4.0)
project(tapegrad_softplus LANGUAGES C)

find_package(Python REQUIRED COMPONENTS Interpreter)
execute_process(
  COMMAND ${Python_EXECUTABLE} -c "import tapegrad; print(tapegrad.get_include(), end='')"
  OUTPUT_VARIABLE TAPEGRAD_INCLUDE_DIR
  COMMAND_ERROR_IS_FATAL ANY)

add_library(softplus MODULE softplus.c)
set_target_properties(softplus PROPERTIES C_STANDARD 99 C_EXTENSIONS OFF C_VISIBILITY_PRESET hidden)
target_compile_options(softplus PRIVATE -Wall -Wextra -Wpedantic -Werror)
target_include_directories(softplus PRIVATE ${TAPEGRAD_INCLUDE_DIR})
target_link_libraries(softplus PRIVATE m)

install(TARGETS softplus LIBRARY DESTINATION tapegrad_softplus)
