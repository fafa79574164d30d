# find_package(gradgate) gives the target gradgate::recorder. It is compiled from source in your build, so that it fits
# your compiler and your LibTorch.

if(NOT TARGET torch)
  include(CMakeFindDependencyMacro)
  find_dependency(Torch)
endif()

if(NOT TARGET gradgate::recorder)
  get_filename_component(_gradgate_sources "${CMAKE_CURRENT_LIST_DIR}/../recorder" ABSOLUTE)
  add_library(gradgate_recorder STATIC EXCLUDE_FROM_ALL "${_gradgate_sources}/recorder.cpp"
                                                        "${_gradgate_sources}/sketch.cpp")
  add_library(gradgate::recorder ALIAS gradgate_recorder)
  set_target_properties(gradgate_recorder PROPERTIES POSITION_INDEPENDENT_CODE ON UNITY_BUILD ON)
  target_compile_features(gradgate_recorder PUBLIC cxx_std_17)
  if(Torch_VERSION VERSION_GREATER_EQUAL 2.12)
    target_compile_features(gradgate_recorder PUBLIC cxx_std_20)
  endif()
  target_compile_options(gradgate_recorder PRIVATE -O2) # In a debug build too: it reads every weight at every step.
  target_include_directories(gradgate_recorder PUBLIC "${_gradgate_sources}")
  target_link_libraries(gradgate_recorder PUBLIC torch)
  unset(_gradgate_sources)
endif()
