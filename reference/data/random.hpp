#pragma once

#include <cstdint>
#include <initializer_list>

#include "gradgate/sketch.hpp"

namespace gradgate::builtin {

using std::int64_t;

/// What a stream of random numbers is for. Streams for different purposes are independent.
enum class Purpose : std::uint8_t { text, labels, order, weights, dropout };

/// A stream that depends on its key alone: not on the rank, the standard library, or what was drawn before.
class Random {
 public:
  Random(Purpose purpose, std::initializer_list<int64_t> key) : state_(mix64(static_cast<std::uint64_t>(purpose))) {
    for (const int64_t part : key) state_ = mix64(state_ ^ static_cast<std::uint64_t>(part));
  }

  /// In [0, 1).
  double uniform() { return static_cast<double>(mix64(state_++) >> 11) * 0x1p-53; }
  int64_t below(int64_t limit) { return static_cast<int64_t>(uniform() * static_cast<double>(limit)); }

 private:
  std::uint64_t state_;
};

}  // namespace gradgate::builtin
