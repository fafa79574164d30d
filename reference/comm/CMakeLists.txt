gradgate_trainer_library(comm)
target_sources(gradgate_comm PRIVATE mpi/mpi_backend.cpp)
target_link_libraries(gradgate_comm PRIVATE MPI::MPI_CXX)

option(GRADGATE_NCCL "Build the NCCL back end where the CUDA Toolkit and NCCL are found" ON)
if(GRADGATE_NCCL)
  find_package(CUDAToolkit QUIET GLOBAL)
  # pip's PyTorch for CUDA has its NCCL beside it, and a process can load only one.
  set(nccl_hints ${torch_library_dir}/../../nvidia/nccl ${CUDAToolkit_TARGET_DIR} ${CUDAToolkit_LIBRARY_ROOT})
  find_path(NCCL_INCLUDE_DIR nccl.h HINTS ENV NCCL_ROOT ${nccl_hints} PATH_SUFFIXES include)
  find_library(NCCL_LIBRARY NAMES nccl libnccl.so.2 NAMES_PER_DIR HINTS ENV NCCL_ROOT ${nccl_hints}
               PATH_SUFFIXES lib lib64)
endif()

if(GRADGATE_NCCL AND TARGET CUDA::cudart_static AND NCCL_INCLUDE_DIR AND NCCL_LIBRARY)
  message(STATUS "Building the NCCL back end with ${NCCL_LIBRARY}")
  target_sources(gradgate_comm PRIVATE nccl/nccl_backend.cpp)
  # Last on the path: it may be the system's include folder, whose C library is not that of a conda compiler.
  target_compile_options(gradgate_comm PRIVATE "-idirafter${NCCL_INCLUDE_DIR}")
  # A static runtime cannot take the place of the one that LibTorch brings.
  target_link_libraries(gradgate_comm PRIVATE CUDA::cudart_static ${NCCL_LIBRARY})
else()
  message(STATUS "No CUDA Toolkit with NCCL, so cells with `backend: nccl` will be skipped")
  target_sources(gradgate_comm PRIVATE nccl/no_nccl.cpp)
endif()
