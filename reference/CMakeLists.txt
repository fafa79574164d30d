include(find_libtorch.cmake)
set(MPI_CXX_SKIP_MPICXX ON)
find_package(MPI QUIET COMPONENTS CXX GLOBAL)

if(NOT TARGET gradgate::libtorch)
  message(WARNING "No LibTorch found, so the gate is built without its trainer. "
                  "Install PyTorch for the Python on PATH, or add LibTorch to CMAKE_PREFIX_PATH.")
  return()
endif()
if(NOT MPI_CXX_FOUND)
  message(WARNING "No MPI found, so the gate is built without its trainer. Install Open MPI with its headers.")
  return()
endif()
message(STATUS "Building the trainer with the LibTorch in ${torch_library_dir}")

# The recorder, as users get it. It also owns the trainer's one precompiled header, and so the flags that go with it.
set(recorder_dir ${PROJECT_SOURCE_DIR}/harness/probe/cpp)
add_library(gradgate_recorder STATIC ${recorder_dir}/recorder.cpp ${recorder_dir}/sketch.cpp)
gradgate_compile(gradgate_recorder)
target_include_directories(gradgate_recorder PUBLIC ${recorder_dir})
target_link_libraries(gradgate_recorder PUBLIC gradgate::libtorch gradgate_options)
target_compile_options(gradgate_recorder PUBLIC -pthread PRIVATE -ftree-vectorize) # MPI adds the first to its users.
target_precompile_headers(gradgate_recorder PRIVATE
  <filesystem> <fstream> <span> <ATen/ATen.h> <torch/csrc/autograd/custom_function.h>)

# gradgate_trainer_library(NAME targets...): one folder of the trainer.
function(gradgate_trainer_library name)
  gradgate_library(${name} LINK gradgate_recorder ${ARGN})
  target_precompile_headers(gradgate_${name} REUSE_FROM gradgate_recorder)
endfunction()

foreach(folder data network single comm parallel faults program)
  add_subdirectory(${folder})
endforeach()
