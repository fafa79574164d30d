gradgate_test(trainer gradgate_options gradgate_model gradgate_trace)
add_dependencies(trainer_tests gradgate)
target_compile_definitions(trainer_tests PRIVATE GRADGATE_MPIRUN="${MPIEXEC_EXECUTABLE}"
  GRADGATE_CMAKE="${CMAKE_COMMAND}" GRADGATE_CXX="${CMAKE_CXX_COMPILER}"
  GRADGATE_GENERATOR="${CMAKE_GENERATOR}" GRADGATE_TORCH_PREFIX="${GRADGATE_TORCH_INCLUDE_DIR}/..")

if(TARGET gradgate-trainer)
  add_dependencies(trainer_tests gradgate-trainer)
  add_subdirectory(libtorch)
  # A test builds this project as a user would. It is named here so that clang-tidy reads it.
  add_library(user_project OBJECT EXCLUDE_FROM_ALL user_project/train.cpp)
  target_link_libraries(user_project PRIVATE gradgate_recorder)
endif()
