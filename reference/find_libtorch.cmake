# Defines gradgate::libtorch, if there is a LibTorch under CMAKE_PREFIX_PATH or in the PyTorch of the Python on PATH.
# find_package(Torch) is not used: for a CUDA build it wants a matching CUDA compiler, and nothing here needs one.

find_program(GRADGATE_TORCH_PYTHON NAMES python3 python NO_CMAKE_PATH)
if(GRADGATE_TORCH_PYTHON AND NOT GRADGATE_TORCH_INCLUDE_DIR)
  execute_process(
    COMMAND ${GRADGATE_TORCH_PYTHON} -c "import importlib.util as u; print(u.find_spec('torch').submodule_search_locations[0])"
    OUTPUT_VARIABLE torch_package OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
endif()

# The last suffix is for `torch.utils.cmake_prefix_path`, which is the package's share/cmake.
find_path(GRADGATE_TORCH_INCLUDE_DIR ATen/ATen.h HINTS ${torch_package} PATH_SUFFIXES include ../../include
          DOC "The include folder of LibTorch")
if(NOT GRADGATE_TORCH_INCLUDE_DIR)
  return()
endif()

get_filename_component(torch_library_dir ${GRADGATE_TORCH_INCLUDE_DIR}/../lib ABSOLUTE)
set(torch_libraries)
foreach(name torch torch_cpu c10)
  find_library(GRADGATE_TORCH_${name}_LIBRARY ${name} PATHS ${torch_library_dir} NO_DEFAULT_PATH)
  if(NOT GRADGATE_TORCH_${name}_LIBRARY)
    return()
  endif()
  list(APPEND torch_libraries ${GRADGATE_TORCH_${name}_LIBRARY})
endforeach()

add_library(gradgate::libtorch INTERFACE IMPORTED GLOBAL)
target_include_directories(gradgate::libtorch INTERFACE ${GRADGATE_TORCH_INCLUDE_DIR}
                                                        ${GRADGATE_TORCH_INCLUDE_DIR}/torch/csrc/api/include)
target_link_libraries(gradgate::libtorch INTERFACE ${torch_libraries})
# No symbol of libtorch itself is used, but loading it is what brings in the CUDA kernels.
target_link_options(gradgate::libtorch INTERFACE LINKER:--no-as-needed LINKER:--allow-shlib-undefined)
# Ahead of MPI's own run path, which in a conda environment may lead to another LibTorch.
target_link_options(gradgate::libtorch INTERFACE LINKER:-rpath,${torch_library_dir})
