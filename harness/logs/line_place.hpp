#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

namespace gradgate::logs {

/// How far a training is, on a line that has no word for its step: `[1][ 10/200]`, `Train: 0 [ 50/1000]`, `10 | loss`.
struct Place {
  std::int64_t at = 0;
  std::int64_t of = 0;  ///< 0 if it is not printed.
  std::optional<std::int64_t> epoch;
  bool is_bar = false;  ///< Keras redraws the line up to the epoch's end.
};

std::optional<Place> find_place(std::string_view line);

/// Counts on where the places start again in each epoch.
class PlaceCounter {
 public:
  std::int64_t step_at(const Place& place);

 private:
  std::optional<Place> last_;
  std::int64_t offset_ = 0;
  std::int64_t epoch_length_ = 0;  ///< 0 until a place has started again.
  bool from_zero_ = false;
};

}  // namespace gradgate::logs
