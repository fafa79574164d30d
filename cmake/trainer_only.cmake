# What `./dev test --gpu` builds against a machine's own PyTorch. The gate does not depend on that, and comes ready-made.

add_subdirectory(reference)
if(NOT TARGET gradgate-trainer)
  message(FATAL_ERROR "GRADGATE_GATE is off and the trainer cannot be built, as said above, so there is nothing to do")
endif()

find_package(GTest REQUIRED)
add_executable(communicator_contract tests/trainer/libtorch/communicator_contract.cpp)
gradgate_compile(communicator_contract)
target_precompile_headers(communicator_contract REUSE_FROM gradgate_recorder)
target_link_libraries(communicator_contract PRIVATE gradgate_comm GTest::gtest)
