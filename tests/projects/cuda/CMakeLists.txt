cmake_minimum_required(VERSION 3.24)
project(sample LANGUAGES C CUDA)
find_package(Python REQUIRED COMPONENTS Interpreter Development.Module)

python_add_library(_native MODULE WITH_SOABI native.c kernel.cu)
add_library(driver SHARED driver.c)
target_include_directories(driver PRIVATE ${CMAKE_CUDA_TOOLKIT_INCLUDE_DIRECTORIES})
target_link_libraries(driver PRIVATE cuda)
# As a setup.py does that takes the folder from CUDA_HOME.
set_target_properties(driver PROPERTIES INSTALL_RPATH $ENV{CUDA_HOME}/lib64)
install(TARGETS _native driver DESTINATION sample)
