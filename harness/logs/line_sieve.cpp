#include "logs/line_sieve.hpp"

#include <algorithm>
#include <exception>

#include "common/error.hpp"
#include "common/text.hpp"
#include "logs/pattern.hpp"
#include "logs/readers.hpp"

namespace gradgate {

LineSieve::LineSieve(const LogOptions& options)
    : words_{"loss", "norm", "step", "iter", "epoch", "batch", "val", "test", "acc"} {
  for (const auto& [metric, names] : options.metrics) {
    // Signs do not matter in a name, so its last word stands for it.
    for (const auto& name : names) words_.push_back(split(logs::plain_name(name), '_').back());
  }
  try {
    if (!options.pattern.empty())
      pattern_ = std::make_shared<logs::LinePattern>(logs::compile_pattern(options.pattern));
  } catch (const InputError&) {
    pattern_.reset();
  }
}

bool LineSieve::matches(std::string_view line) const {
  std::string scratch;
  return std::ranges::any_of(split(line.substr(0, line.find('\n')), '\r'), [&](const std::string& part) {
    const auto plain = logs::without_escapes(part, scratch);
    try {
      return boost::regex_search(plain.data(), plain.data() + plain.size(), pattern_->expression);
    } catch (const std::exception&) {
      return true;  // It backtracks too much on this line, and the reader will say so.
    }
  });
}

bool LineSieve::keeps(std::string_view line) const {
  // With a pattern nothing else is read, and other lines would only use up the room.
  if (pattern_) return matches(line);
  const std::string text = lower(line);
  return std::ranges::any_of(words_, [&](const std::string& word) { return contains(text, word); });
}

}  // namespace gradgate
