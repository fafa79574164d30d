#include "samples.hpp"

namespace gradgate::testing {
namespace {

TEST(TensorBoard, StepZeroIsNotOnTheWire) {
  EXPECT_EQ(shown(read_text(event(0, "Loss/train", 2.5) + event(300, "Loss/train", 2))), "0=2.5 300=2");
}

TEST(TensorBoard, AScalarMayBeATensor) {
  const auto tensor = [](int step, char type, const std::string& content) {
    return event_with(step, "loss", wire_field(8, std::string{'\x08', type} + content));
  };
  const Log log =
      read_text(tensor(1, 1, wire_field(4, bytes_of(2.5F))) + tensor(2, 1, wire_field(5, bytes_of(2.25F))) +
                tensor(3, 2, wire_field(6, bytes_of(2.125))) + tensor(4, 19, wire_field(13, varint(0x3E00))) +
                tensor(5, 1, wire_field(4, bytes_of(1.0F) + bytes_of(2.0F))));
  EXPECT_EQ(shown(log), "1=2.5 2=2.25 3=2.125 4=1.5");
}

TEST(TensorBoard, AFloatShowsThatItHoldsARoundedValue) {
  EXPECT_NEAR(point_of(read_text(event(1, "loss", 5.55F) + event(2, "loss", 5.5454F)), 0).rounding, 5.03e-5, 1e-7);
  EXPECT_LT(point_of(read_text(event(1, "loss", 1.4962566F)), 0).rounding, 1e-7);
}

TEST(TensorBoard, TheTrainersFileHoldsMeans) {
  const Log log = read_text(event(5, "train/loss", 2.5) + event(5, "train/learning_rate", 0.1F) +
                            event(5, "train/epoch", 1) + event(5, "train/train_loss", 9));
  EXPECT_EQ(shown(log), "5=2.5");
  EXPECT_EQ(point_of(log, 0).window, 5);
}

TEST(TensorBoard, HalfARecordAtTheEndIsAWarning) {
  const std::string first = event(1, "loss", 2.5);
  const std::string whole = first + event(2, "loss", 2);
  for (std::size_t size = first.size() + 1; size < whole.size(); ++size) {
    const Log log = read_text(whole.substr(0, size));
    EXPECT_EQ(shown(log), "1=2.5");
    EXPECT_THAT(log.warnings, ElementsAre(HasSubstr("cut off")));
  }
}

TEST(TensorBoard, EveryChangedByteIsFound) {
  const std::string first = event(1, "loss", 2.5);
  const std::string whole = first + event(2, "loss", 2) + event(3, "loss", 1);
  for (std::size_t at = first.size(); at < 2 * first.size(); ++at) {
    std::string damaged = whole;
    damaged[at] ^= 4;
    EXPECT_THAT(refusal(damaged), HasSubstr(fmt::format("log, byte {}: the record is damaged", first.size())));
  }
  EXPECT_THAT(refusal(first + event_record("\xFF\xFF")), HasSubstr("not a TensorBoard event"));
}

}  // namespace
}  // namespace gradgate::testing
