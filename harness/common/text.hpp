#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace gradgate {

std::vector<std::string> split(std::string_view text, char separator);
std::string_view trim(std::string_view text);
std::string lower(std::string_view text);

inline bool contains(std::string_view text, std::string_view part) { return text.find(part) != std::string_view::npos; }

/// "1 step", "2 steps".
std::string counted(std::size_t count, std::string_view noun);

/// "; did you mean `x`?" for the choice nearest to `word`, or nothing if none is near.
std::string suggestion(std::string_view word, const std::vector<std::string>& choices);

/// Words as a POSIX shell needs them typed.
std::string shell_quote(std::string_view word);
std::string shell_join(const std::vector<std::string>& words);

/// FNV-1a, the same on every machine. It names things; it does not protect them.
std::uint64_t stable_hash(std::string_view text);

}  // namespace gradgate
