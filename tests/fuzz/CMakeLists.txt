# One libFuzzer program for each parser. docs/development.md says how to run them.
option(GRADGATE_FUZZ "Add the target `fuzzers`, which needs clang" OFF)
if(GRADGATE_FUZZ)
  foreach(reader gradgate_trace gradgate_logs)
    target_compile_options(${reader} PRIVATE -fsanitize=fuzzer-no-link -O0) # Optimising them takes minutes.
  endforeach()
  add_custom_target(fuzzers)
endif()

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
foreach(source ${sources})
  cmake_path(GET source STEM name)
  # Known to every build, so that clang-tidy reads it.
  add_library(fuzz_${name}_code OBJECT EXCLUDE_FROM_ALL ${source})
  target_compile_options(fuzz_${name}_code PRIVATE -O0)
  target_link_libraries(fuzz_${name}_code PUBLIC gradgate_model gradgate_trace gradgate_logs)
  if(GRADGATE_FUZZ)
    add_executable(fuzz_${name} EXCLUDE_FROM_ALL)
    target_link_libraries(fuzz_${name} PRIVATE fuzz_${name}_code -fsanitize=fuzzer)
    add_dependencies(fuzzers fuzz_${name})
  endif()
endforeach()
