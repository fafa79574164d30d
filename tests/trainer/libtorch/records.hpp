#pragma once

#include "common/text.hpp"
#include "support/sandbox.hpp"

namespace gradgate::testing {

/// Rank 0's records of one type, from a trace in the sandbox.
inline std::vector<Json> records_of(const Sandbox& sandbox, const std::string& type) {
  std::vector<Json> records;
  for (const std::string& line : split(trim(sandbox.read("rank-0.jsonl")), '\n')) {
    if (Json record = Json::parse(line); record["type"] == type) records.push_back(std::move(record));
  }
  return records;
}

}  // namespace gradgate::testing
