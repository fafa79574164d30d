#pragma once

#include <string>

#include "parallel/parts.hpp"

namespace gradgate::builtin {

/// The healthy parts, with one replaced by the fault of this name unless it is `none`.
Parts parts_with_fault(const std::string& name);

}  // namespace gradgate::builtin
