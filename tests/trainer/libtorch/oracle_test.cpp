#include "single/oracle.hpp"

#include <gtest/gtest.h>

#include "network/parameters.hpp"
#include "options/builtin.hpp"
#include "options/parse.hpp"
#include "records.hpp"

namespace gradgate::builtin {
namespace {

Json rows_as_json(const std::vector<Row>& rows) {
  Json list = Json::array();
  for (const Row& row : rows) list.push_back({{"inputs", row.inputs}, {"labels", row.labels}, {"weight", row.weight}});
  return list;
}

/// What the other implementation starts from: the parameters, the initial weights and each step's rows.
Json training_as_json(const Json& params) {
  const Options options = parse_options(params);
  const Dataset dataset(options);
  Json training{{"params", params}, {"evaluation", rows_as_json(dataset.evaluation())}};
  for (const auto& [name, weight] : initial_weights(parameter_specs(options, dataset.vocabulary()), options)) {
    training["weights"][name] = std::vector(weight.data_ptr<double>(), weight.data_ptr<double>() + weight.numel());
  }
  for (int64_t epoch = 0, step = 1; step <= options.steps; ++epoch) {
    for (int64_t row = 0; row < dataset.size() && step <= options.steps; row += options.global_batch) {
      training["batches"].push_back(rows_as_json(dataset.batch(dataset.shuffled(options.seed, epoch), row, step++)));
    }
  }
  return training;
}

TEST(Oracle, MatchesAnIndependentPythonImplementation) {
  Json trainings = Json::array();
  for (const char* changes :
       {R"({})", R"({"model": "masked", "loss": "smoothed", "optimizer": "sgd", "schedule": "cosine"})",
        R"({"lora": true, "loss": "weighted", "schedule": "constant"})"}) {
    Json params = default_params();
    params.update({{"precision", "fp64"}, {"global_batch", 8}});
    params.update(Json::parse(changes));
    trainings.push_back(training_as_json(params));
  }
  const testing::Sandbox sandbox;
  sandbox.write("trainings.json", trainings.dump());
  const auto python = sandbox.run({"python", testing::source_path("tests/trainer/libtorch/independent_training.py"),
                                   "trainings.json", "results.json"});
  ASSERT_EQ(python.status, 0) << python.output;

  const Json results = sandbox.json("results.json");
  for (std::size_t i = 0; i < trainings.size(); ++i) {
    const Options options = parse_options(trainings[i]["params"]);
    Recorder recorder({.folder = sandbox.path()});
    train_on_one_device(options, Dataset(options), at::kCPU, recorder);
    const std::vector<Json> scalars = testing::records_of(sandbox, "scalar");
    EXPECT_EQ(scalars.size(), 4 * 10 + 2);
    for (const Json& scalar : scalars) {
      const double expected = results.at(i).at(scalar["step"].get<int>() - 1).at(scalar["name"].get<std::string>());
      EXPECT_NEAR(scalar["value"].get<double>(), expected, 1e-10 * expected) << "training " << i << ": " << scalar;
    }
  }
}

}  // namespace
}  // namespace gradgate::builtin
