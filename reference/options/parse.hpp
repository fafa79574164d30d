#pragma once

#include "common/json.hpp"
#include "options.hpp"

namespace gradgate::builtin {

/// Parameters that `params` leaves out keep their defaults. Throws InputError for an unknown name or a bad value.
Options parse_options(const Json& params);

}  // namespace gradgate::builtin
