# One libFuzzer program for each parser. docs/log-formats.md says how to run them.
option(GRADGATE_FUZZ "Add the target `fuzzers`, which needs clang" OFF)
if(NOT GRADGATE_FUZZ)
  return()
endif()

target_compile_options(gradgate_trace PRIVATE -fsanitize=fuzzer-no-link -O0) # Optimising it takes minutes.
add_custom_target(fuzzers)
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
foreach(source ${sources})
  cmake_path(GET source STEM name)
  add_executable(fuzz_${name} EXCLUDE_FROM_ALL ${source})
  target_compile_options(fuzz_${name} PRIVATE -O0)
  target_link_libraries(fuzz_${name} PRIVATE gradgate_trace -fsanitize=fuzzer)
  add_dependencies(fuzzers fuzz_${name})
endforeach()
