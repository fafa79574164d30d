#pragma once

#include <cstddef>
#include <functional>
#include <vector>

namespace gradgate {

/// The index of one value on each axis.
using Combination = std::vector<std::size_t>;

/// A few allowed combinations, in order, that hold every pair of values that any allowed one holds. There are at least
/// two axes, with `sizes` values each. The same input always gives the same result.
std::vector<Combination> cover_pairs(const std::vector<std::size_t>& sizes,
                                     const std::function<bool(const Combination&)>& allowed);

}  // namespace gradgate
