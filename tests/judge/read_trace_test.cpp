#include <gmock/gmock.h>

#include <boost/beast/core/detail/base64.hpp>

#include "common/error.hpp"
#include "model/collectives.hpp"
#include "support/sandbox.hpp"
#include "trace/read_trace.hpp"

namespace gradgate::testing {

class TraceFiles : public ::testing::Test {
 protected:
  /// A piece of a tensor of shape [4, 2] whose sketch is `value` throughout.
  static Json piece(double value, const Json& place = Json::object()) {
    Sketch sketch;
    sketch.values.fill(value);
    std::string text(Sketch::base64_size, ' ');
    boost::beast::detail::base64::encode(text.data(), sketch.values.data(), sizeof sketch.values);
    Json record{{"type", "tensor"}, {"step", 1},       {"kind", "parameter"}, {"name", "w"},
                {"shape", {4, 2}},  {"dtype", "fp32"}, {"norm", value},       {"sketch", text}};
    record.update(place);
    return record;
  }

  void write(int rank, const std::vector<Json>& records, const std::string& rest = "") {
    std::string text =
        fmt::format(R"({{"type":"header","format":"gradgate-trace","version":1,"rank":{},"world_size":2}})", rank);
    for (const auto& record : records) text += "\n" + dump_json(record);
    sandbox.write(fmt::format("rank-{}.jsonl", rank), text + "\n" + rest);
  }

  Tensor tensor() { return read_trace(sandbox.path()).steps.at(1).parameters.at("w"); }

  Sandbox sandbox;
};

TEST_F(TraceFiles, ShardsAddUpAndAMissingOneShows) {
  write(0, {piece(3, {{"range", {0, 5}}})});
  EXPECT_FALSE(tensor().whole);
  write(1, {piece(4, {{"range", {5, 8}}})});
  EXPECT_TRUE(tensor().whole);
  EXPECT_EQ(tensor().sketch.values[127], 7);
  EXPECT_EQ(tensor().norm, 5);
}

TEST_F(TraceFiles, ReplicasMustBeEqualToTheBit) {
  write(0, {piece(1)});
  write(1, {piece(1)});
  EXPECT_TRUE(tensor().replicated);
  EXPECT_FALSE(tensor().differing_ranks);
  write(1, {piece(std::nextafter(1.0, 2.0))});
  EXPECT_TRUE(tensor().differing_ranks);
}

TEST_F(TraceFiles, AddendsAreSummed) {
  write(0, {piece(1, {{"partial", 0}})});
  write(1, {piece(2, {{"partial", 1}})});
  EXPECT_TRUE(tensor().whole);
  EXPECT_DOUBLE_EQ(tensor().norm, 3);
}

TEST_F(TraceFiles, HalfALastLineIsPassedOverButDamageIsNamed) {
  write(0, {piece(1), {{"type", "from_the_future"}}}, R"({"type":"sca)");
  EXPECT_TRUE(tensor().whole);
  write(0, {piece(1, {{"range", {0, 9}}})});
  EXPECT_THAT([&] { tensor(); }, ::testing::ThrowsMessage<InputError>(::testing::HasSubstr("rank-0.jsonl:2")));
}

TEST_F(TraceFiles, TheFirstUnequalCollectiveIsFound) {
  const auto call = [](const char* kind) { return Json{{"type", "collective"}, {"kind", kind}, {"group", {0, 1}}}; };
  write(0, {call("barrier"), call("broadcast")});
  write(1, {call("barrier"), call("all_reduce"), call("all_reduce")});
  const Trace trace = read_trace(sandbox.path());
  const auto found = first_disagreement(trace).value_or(Disagreement{});
  EXPECT_EQ(found.number, 2);
  EXPECT_TRUE(found.conflicting);
}

}  // namespace gradgate::testing
