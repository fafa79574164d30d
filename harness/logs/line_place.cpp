#include "logs/line_place.hpp"

#include <algorithm>
#include <array>
#include <string>

#include "logs/log_limits.hpp"
#include "logs/pattern.hpp"

namespace gradgate::logs {
namespace {

const auto& place_shapes() {
  static const auto shapes = [] {
    const std::string epoch = R"((?<epoch>\d{1,9}))";
    const std::string at = R"((?<at>\d{1,9}))";
    const std::string at_of = at + R"( */ *(?<of>\d{1,9}))";
    const std::string not_the_epoch = R"(epochs?\W{0,3}\d+ */ *\d+(*SKIP)(*FAIL)|)";
    const std::string loss = R"((?:train\w*[ _/])?loss)";
    const auto shape = [](const std::string& text) { return boost::regex(text, boost::regex::icase); };
    return std::array{
        // Keras: 100/100 - 1s
        shape("^" + at_of + R"( (?<bar>- |\[[=>.]|━))"),
        // MMEngine, torchvision, Swin: [1][ 10/200]
        shape(R"(\[ *)" + epoch + R"((?: */ *\d+)? *\]\s*\[ *)" + at_of),
        // timm: Train: 0 [  50/1000 (  5%)]
        shape(R"(\b(?:train|test|val|eval)\w* *: +)" + epoch + R"( +\[ *)" + at_of),
        // PyTorch's tutorials: [1,  2000]
        shape(R"(\[)" + epoch + ", +" + at + R"(\] +)" + loss),
        // Iter(train) [  50/80000], and [640/60000 (1%)]
        shape(not_the_epoch + R"(\[ *)" + at_of + R"( *[\](])"),
        // 200/ 2983 batches, and 5/100 loss
        shape(not_the_epoch + R"((?<![\w/.\[-]))" + at_of + R"([\s|:,]+(?:batch|)" + loss + ")"),
        // llama2.c: 10 | loss
        shape(R"(^(?:\[\w+\]: *)?\[? *)" + at + R"(\]?[\s|:,]+[a-z])"),
        shape(R"([-\]|] +)" + at + R"( \| )" + loss),
    };
  }();
  return shapes;
}

}  // namespace

std::optional<Place> find_place(std::string_view line) {
  constexpr std::size_t searched = 400;
  line = line.substr(0, searched);
  boost::cmatch match;
  for (const auto& shape : place_shapes()) {
    if (!boost::regex_search(line.data(), line.data() + line.size(), match, shape)) continue;
    Place place{.at = std::stoll(match["at"].str()), .is_bar = match["bar"].matched};
    if (match["of"].matched) place.of = std::stoll(match["of"].str());
    if (match["epoch"].matched) place.epoch = std::stoll(match["epoch"].str());
    if (place.of == 0 || place.at <= place.of) return place;
  }
  return std::nullopt;
}

std::int64_t PlaceCounter::step_at(const Place& place) {
  const auto move_by = [&](std::int64_t epochs, std::int64_t length) {
    const double moved = static_cast<double>(offset_) + static_cast<double>(epochs) * static_cast<double>(length);
    offset_ = static_cast<std::int64_t>(std::clamp(moved, 0.0, static_cast<double>(limit::step)));
  };
  if (!last_) {
    from_zero_ = place.at == 0;
    // A log that starts in a later epoch was resumed. Its epochs are taken to count as its batches do.
    if (place.epoch.value_or(0) > 1) move_by(place.epoch.value_or(0) - (from_zero_ ? 0 : 1), place.of);
  } else if (place.epoch && last_->epoch && *place.epoch != *last_->epoch) {
    if (*place.epoch > *last_->epoch && place.at <= last_->at) {
      epoch_length_ = std::max(last_->of, last_->at + (from_zero_ ? 1 : 0));
    }
    move_by(*place.epoch - *last_->epoch, epoch_length_);
  }
  last_ = place;
  return offset_ + place.at;
}

}  // namespace gradgate::logs
