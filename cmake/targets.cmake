# Each folder is one target that sees only the headers of the folders it names, so a wrong dependency does not compile.
# A target is compiled as one translation unit: the headers cost far more than the code.

option(GRADGATE_UNITY "Compile each target as one translation unit" ON)

function(gradgate_compile target)
  set_target_properties(${target} PROPERTIES UNITY_BUILD ${GRADGATE_UNITY} UNITY_BUILD_BATCH_SIZE 0)
  # Programs get -fPIC too, not -fPIE, or they could not use the libraries' precompiled headers.
  target_compile_options(${target} PRIVATE -fPIC -Wall -Wextra -Wno-missing-field-initializers)
endfunction()

# Gives a target the gate's precompiled headers: the standard library, fmt and nlohmann/json.
function(gradgate_precompile target)
  target_link_libraries(${target} PRIVATE gradgate_common)
  target_precompile_headers(${target} REUSE_FROM gradgate_common)
endfunction()

# gradgate_library(NAME [LINK targets...] [PRIVATE targets...]): the library gradgate_NAME, from the sources in this folder.
# A NAME such as judge/cause gives gradgate_judge_cause.
# Its headers are included as "NAME/file.hpp". Its users see the headers of LINK too, but not those of PRIVATE.
function(gradgate_library path)
  string(REPLACE / _ name ${path})
  cmake_parse_arguments(arg "" "" "LINK;PRIVATE" ${ARGN})
  file(GLOB sources CONFIGURE_DEPENDS *.cpp)
  if(NOT sources)
    add_library(gradgate_${name} INTERFACE)
    set(scope INTERFACE)
  else()
    add_library(gradgate_${name} STATIC ${sources})
    gradgate_compile(gradgate_${name})
    set(scope PUBLIC)
  endif()
  set(view ${PROJECT_BINARY_DIR}/include/${name})
  cmake_path(APPEND view ${path} OUTPUT_VARIABLE link)
  cmake_path(GET link PARENT_PATH beside)
  file(MAKE_DIRECTORY ${beside})
  file(RELATIVE_PATH back ${beside} ${CMAKE_CURRENT_SOURCE_DIR})
  file(CREATE_LINK ${back} ${link} SYMBOLIC)
  target_include_directories(gradgate_${name} ${scope} ${view})
  target_link_libraries(gradgate_${name} ${scope} ${arg_LINK})
  if(arg_PRIVATE)
    target_link_libraries(gradgate_${name} PRIVATE ${arg_PRIVATE})
  endif()
endfunction()

# The same for a part of the gate, which links no LibTorch, MPI or CUDA.
function(gradgate_gate_library path)
  string(REPLACE / _ name ${path})
  gradgate_library(${path} LINK gradgate_common PRIVATE ${ARGN})
  get_target_property(type gradgate_${name} TYPE)
  if(NOT type STREQUAL INTERFACE_LIBRARY)
    gradgate_precompile(gradgate_${name})
  endif()
endfunction()

# gradgate_test(NAME targets...): the GoogleTest program NAME_tests, from the sources in this folder.
function(gradgate_test name)
  file(GLOB sources CONFIGURE_DEPENDS *.cpp)
  add_executable(${name}_tests EXCLUDE_FROM_ALL ${sources})
  gradgate_compile(${name}_tests)
  target_compile_options(${name}_tests PRIVATE -O0)
  target_link_libraries(${name}_tests PRIVATE gradgate_support ${ARGN})
  target_precompile_headers(${name}_tests REUSE_FROM gradgate_support)
  set_target_properties(${name}_tests PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
  set(seconds 600)
  if(name MATCHES "^integration") # Such a test may first install an environment.
    set(seconds 1800)
  endif()
  gtest_discover_tests(${name}_tests DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60
                       PROPERTIES LABELS ${name} TIMEOUT ${seconds})
  add_dependencies(tests ${name}_tests)
endfunction()
