#pragma once

#include <cstdint>
#include <cstdlib>
#include <sstream>
#include <string>

#include "common/error.hpp"
#include "logs/readers.hpp"

namespace gradgate::fuzz {

/// Reads one input. Each program defines it.
Log read(const std::string& bytes);

}  // namespace gradgate::fuzz

/// Any input must give an InputError, or a log that keeps the promises of its type.
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  try {
    for (const auto& [name, series] : gradgate::fuzz::read({reinterpret_cast<const char*>(data), size}).series) {
      std::int64_t previous = -1;
      for (const auto& point : series.points) {
        if (point.step <= previous || !(point.rounding >= 0) || point.window < 1) std::abort();
        previous = point.step;
      }
    }
  } catch (const gradgate::InputError&) {
    return 0;
  }
  return 0;
}
