find_path(YAML_CPP_INCLUDE_DIR yaml-cpp/yaml.h REQUIRED)
find_library(YAML_CPP_LIBRARY NAMES libyaml-cpp.a yaml-cpp REQUIRED) # Static where it can be: the program ships alone.

gradgate_gate_library(scenario gradgate_model gradgate_options ${YAML_CPP_LIBRARY})
