#pragma once

#include "support/sandbox.hpp"

namespace gradgate::testing {

/// What the jsonschema package finds wrong with these reports. A field that the schema does not describe counts too.
inline std::string schema_errors(const Sandbox& box, const std::vector<std::string>& files) {
  constexpr const char* script = R"(
import json, sys, jsonschema
def closed(part):
    return {**part, "additionalProperties": False} if "type" in part and "properties" in part else part
schema = json.load(open(sys.argv[1]), object_hook=closed)
jsonschema.Draft202012Validator.check_schema(schema)
for name in sys.argv[2:]:
    for error in jsonschema.Draft202012Validator(schema).iter_errors(json.load(open(name))):
        print(name, error.json_path, error.message)
)";
  std::vector<std::string> command{"python", "-c", script, source_path("reports/report.schema.json")};
  command.insert(command.end(), files.begin(), files.end());
  return box.run(command).output;
}

}  // namespace gradgate::testing
