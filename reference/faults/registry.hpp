#pragma once

#include <map>
#include <string>

#include "parallel/parts.hpp"

namespace gradgate::builtin {

using Injection = void (*)(Parts&);
using Injections = std::map<std::string, Injection>;

template <auto Part, typename Replacement>
void replace(Parts& parts) {
  parts.*Part = std::make_unique<Replacement>();
}

/// By the name that the catalogue in options/ gives each.
Injections loss_faults();
Injections timing_faults();
Injections gradient_faults();
Injections data_faults();

}  // namespace gradgate::builtin
