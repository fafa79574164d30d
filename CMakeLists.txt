cmake_minimum_required(VERSION 3.25)
project(gradgate VERSION 0.1.0 LANGUAGES CXX)

option(GRADGATE_TRAINER "Build the built-in trainer, which needs LibTorch and MPI" ON)
option(GRADGATE_TESTS "Add the test programs, as the target `tests`" ON)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()
set(CMAKE_CXX_FLAGS_RELEASE "-O1 -DNDEBUG") # The few hot targets ask for more; the rest compile sooner.

# The build tree has the layout of an installed one, so programs find each other in one way.
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(GRADGATE_SHARE_DIR ${PROJECT_BINARY_DIR}/share/gradgate)

include(cmake/targets.cmake)

add_subdirectory(harness/common)
add_subdirectory(reference/options)
add_subdirectory(harness/scenario)
add_subdirectory(harness/trace)
add_subdirectory(reports)
add_subdirectory(harness/launch)
add_subdirectory(harness/judge)
add_subdirectory(harness/explain)
add_subdirectory(harness/gate)
add_subdirectory(harness/cli)
add_subdirectory(harness/probe)
if(GRADGATE_TRAINER)
  add_subdirectory(reference)
endif()
if(GRADGATE_TESTS)
  add_subdirectory(tests)
  add_subdirectory(benchmarks)
endif()
