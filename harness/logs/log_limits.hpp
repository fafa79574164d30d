#pragma once

#include <cstddef>
#include <cstdint>

/// What the log readers refuse. docs/reference/log-formats.md states the same figures.
namespace gradgate::logs::limit {

inline constexpr std::size_t file_bytes = std::size_t{2} << 30;
inline constexpr std::size_t line_bytes = std::size_t{1} << 20;  ///< Also a JSON string, and a row of a table.
inline constexpr std::size_t record_bytes = std::size_t{64} << 20;
inline constexpr int nesting = 64;
inline constexpr std::size_t name_bytes = 512;
inline constexpr std::size_t names = 100'000;
inline constexpr std::size_t points = 50'000'000;
inline constexpr std::size_t own_metrics = 100;  ///< Of training, and as many of evaluation. Others are listed.
inline constexpr std::size_t own_points = 10'000'000;
inline constexpr std::int64_t step = 1'000'000'000'000'000;
inline constexpr std::size_t pattern_bytes = 1000;
/// Matching costs more than scanning, and no training prints its metrics on a longer line.
inline constexpr std::size_t matched_line_bytes = 4096;
inline constexpr std::size_t folder_entries = 100'000;
inline constexpr int folder_depth = 6;

}  // namespace gradgate::logs::limit
