find_package(nlohmann_json 3.11 REQUIRED GLOBAL)
find_package(fmt 9 REQUIRED GLOBAL)
find_package(Boost 1.88 CONFIG REQUIRED GLOBAL)
find_package(Threads REQUIRED GLOBAL)

gradgate_library(common LINK nlohmann_json::nlohmann_json fmt::fmt-header-only Boost::headers Threads::Threads)
target_compile_definitions(gradgate_common PUBLIC GRADGATE_VERSION="${PROJECT_VERSION}")
target_precompile_headers(gradgate_common PRIVATE
  <algorithm> <chrono> <filesystem> <fstream> <functional> <map> <optional> <set> <string> <thread> <vector>
  <fmt/format.h> <fmt/ranges.h> <nlohmann/json.hpp>)
