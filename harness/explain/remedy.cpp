#include "explain/remedy.hpp"

#include <algorithm>
#include <array>

#include "common/text.hpp"

namespace gradgate {

Clue likely_remedy(const Run& run) {
  constexpr auto signs = std::to_array<std::pair<std::string_view, Clue>>({
      {"unrecognized arguments", Clue::check_arguments},
      {"arguments are required", Clue::check_arguments},
      {"error: argument", Clue::check_arguments},
      {"no such option", Clue::check_arguments},
      {"modulenotfounderror", Clue::check_environment},
      {"importerror", Clue::check_environment},
      {"filenotfounderror", Clue::check_files},
      {"out of memory", Clue::check_memory},
      {"allocate memory", Clue::check_memory},
  });
  for (const auto& process : run.outcome.processes) {
    const std::string tail = lower(process.log_tail);
    const auto* const sign =
        std::ranges::find_if(signs, [&](const auto& entry) { return contains(tail, entry.first); });
    if (sign != signs.end()) return sign->second;
  }
  return Clue::run_it_alone;
}

}  // namespace gradgate
