#include "helpers.hpp"
#include "model/metrics.hpp"
#include "scenario/from_command.hpp"
#include "scenario/keys.hpp"

namespace gradgate::testing {
namespace {

Names property_names(const Json& schema) {
  Names names;
  for (const auto& entry : schema.at("properties").items()) names.push_back(entry.key());
  return names;
}

Names shipped_scenarios() {
  Names files;
  for (const auto& entry : fs::recursive_directory_iterator(source_path("scenarios"))) {
    if (entry.path().extension() == ".yaml") files.push_back(entry.path());
  }
  return files;
}

Finished validate(const Sandbox& box, const Names& files) {
  Names command{"python", "-c", R"(
import json, sys, jsonschema, yaml
for name in sys.argv[2:]:
    print(name)
    jsonschema.validate(yaml.safe_load(open(name)), json.load(open(sys.argv[1])))
)",
                source_path("scenarios/scenario.schema.json")};
  command.insert(command.end(), files.begin(), files.end());
  return box.run(command);
}

}  // namespace

TEST(Schema, HasTheReadersKeysAndWords) {
  using ::testing::ElementsAreArray;
  using ::testing::UnorderedElementsAreArray;
  const Json schema = Json::parse(read_file(source_path("scenarios/scenario.schema.json")));
  const Json& parts = schema.at("$defs");
  EXPECT_THAT(property_names(schema), UnorderedElementsAreArray(keys::scenario()));
  EXPECT_THAT(property_names(parts.at("program")), UnorderedElementsAreArray(keys::subject()));
  EXPECT_THAT(property_names(parts.at("variation")), UnorderedElementsAreArray(keys::variation()));
  EXPECT_THAT(property_names(parts.at("log")), UnorderedElementsAreArray(keys::log()));
  EXPECT_THAT(property_names(parts.at("reference")), UnorderedElementsAreArray(keys::reference()));
  EXPECT_THAT(property_names(parts.at("expectation")), UnorderedElementsAreArray(keys::expectation()));
  EXPECT_THAT(parts["verdict"]["enum"].get<Names>(), ElementsAreArray(verdict_names));
  EXPECT_THAT(parts["metric"]["anyOf"][0]["enum"].get<Names>(), ElementsAreArray(metric::names));
  EXPECT_THAT(parts["program"]["properties"]["launcher"]["enum"].get<Names>(), ElementsAreArray(launcher_names));
  EXPECT_THAT(schema["properties"]["precision"]["enum"].get<Names>(), ElementsAreArray(precision_names));
}

TEST(Schema, AndReaderTakeEveryScenarioInTheRepository) {
  const Sandbox box;
  Names files = shipped_scenarios();
  files.push_back(box.write("example.yaml", design_example));
  files.push_back(box.write("check.yaml", scenario_for_command({"t", "{micro_batch}", "a b"}, {})));
  for (const std::string& file : files) EXPECT_EQ(error_of([&] { load_scenario(file); }), "no error");
  const Finished good = validate(box, files);
  EXPECT_EQ(good.status, 0) << good.output;

  const Finished bad = validate(box, {box.write("bad.yaml", std::string(design_example) + "timout: 1")});
  EXPECT_THAT(bad.output, HasSubstr("ValidationError"));
}

}  // namespace gradgate::testing
