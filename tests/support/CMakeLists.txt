gradgate_library(support LINK gradgate_common GTest::gmock GTest::gtest_main)
set_target_properties(gradgate_support PROPERTIES EXCLUDE_FROM_ALL ON)
target_compile_options(gradgate_support PRIVATE -O0)
target_compile_definitions(gradgate_support PUBLIC GRADGATE_SOURCE_DIR="${PROJECT_SOURCE_DIR}"
                                                   GRADGATE_BINARY_DIR="${PROJECT_BINARY_DIR}")
target_precompile_headers(gradgate_support PRIVATE
  <chrono> <filesystem> <fstream> <random> <thread> <fmt/format.h> <gmock/gmock.h> <gtest/gtest.h> <nlohmann/json.hpp>)
