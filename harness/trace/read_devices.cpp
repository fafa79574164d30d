#include "trace/read_devices.hpp"

#include <algorithm>
#include <fstream>

#include "common/json.hpp"

namespace gradgate {

DeviceUse read_device_use(const fs::path& trace, Placement placement) {
  DeviceUse use{.placement = placement};
  std::ifstream file(trace / "devices.jsonl");
  for (std::string line; std::getline(file, line);) {
    const Json record = Json::parse(line, nullptr, /*allow_exceptions=*/false);
    const auto text = [&](const char* path) {
      const Json::json_pointer place(path);
      return record.contains(place) && record.at(place).is_string() ? record.at(place).get<std::string>() : "";
    };
    const std::string fact = text("/name");
    const DeviceCall call{text("/value/call"), text("/value/source")};
    use.asked = use.asked || fact == "gpu_asked";
    use.raised = use.raised || fact == "raised";
    if (fact == "gpu_needed" && !use.needed) use.needed = call;
    if (fact == "no_cpu_form" && !use.no_cpu_form) use.no_cpu_form = call;
    if (fact == "replaced" && std::ranges::count(use.replaced, call.name, &DeviceCall::name) == 0)
      use.replaced.push_back(call);
  }
  std::ranges::sort(use.replaced, {}, &DeviceCall::name);  // The ranks write in no fixed order.
  return use;
}

}  // namespace gradgate
