#pragma once

#include <string>

#include "common/json.hpp"
#include "judge/judge.hpp"

namespace gradgate {

struct Explanation {
  Pattern pattern = Pattern::none;
  std::string text;
  bool round_off_could_do_this = false;  ///< Nothing about it rules out one activation or update changing its sign.
};

/// Says what a verdict rests on, from the traces and the cell's layout. It never looks at the name of a fault.
Explanation explain(const Judgement& judgement, const Evidence& evidence, const Json& params);

}  // namespace gradgate
