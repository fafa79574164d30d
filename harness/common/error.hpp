#pragma once

#include <stdexcept>

namespace gradgate {

/// Bad usage or input: exit status 2. The message names the place and the fix.
class InputError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// The machine let the gate down, as a full disk does. The same input may work on another.
class MachineError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

}  // namespace gradgate
