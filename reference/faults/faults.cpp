#include "faults.hpp"

#include "registry.hpp"

namespace gradgate::builtin {

Parts parts_with_fault(const std::string& name) {
  Parts parts;
  if (name == "none") return parts;
  for (const Injections& family : {loss_faults(), timing_faults(), gradient_faults(), data_faults()}) {
    if (!family.contains(name)) continue;
    family.at(name)(parts);
    return parts;
  }
  throw std::logic_error("the fault " + name + " is in the catalogue, but has no implementation");
}

}  // namespace gradgate::builtin
