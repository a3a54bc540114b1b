cmake_minimum_required(VERSION 3.18)
project(search C)

# Python is needed only to make the two files. The toolkit only gives main.c the driver's header.
find_package(Python REQUIRED COMPONENTS Interpreter)
find_package(CUDAToolkit REQUIRED)

set(exported ${PROJECT_BINARY_DIR}/search.h ${PROJECT_BINARY_DIR}/search.o)
add_custom_command(
  OUTPUT ${exported}
  COMMAND Python::Interpreter ${PROJECT_SOURCE_DIR}/export.py ${PROJECT_BINARY_DIR}
  DEPENDS export.py
)

add_executable(search main.c ${exported})
target_include_directories(search PRIVATE ${PROJECT_BINARY_DIR})
target_link_libraries(search PRIVATE CUDA::cuda_driver m)
