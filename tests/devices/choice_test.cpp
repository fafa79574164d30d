// What `device: auto` does on a machine that has a GPU.

#include <gmock/gmock.h>

#include "run/device_choice.hpp"

namespace gradgate::testing {
namespace {

using ::testing::ElementsAre;

gradgate::Run failed_with(const DeviceUse& use) { return {.outcome = {.kind = Outcome::Kind::failed, .devices = use}}; }

/// The devices that are tried, where runs end in these ways and then well.
std::vector<Device> tried(const std::vector<DeviceUse>& failures) {
  std::vector<Device> devices;
  const auto start = [&](Device device) {
    devices.push_back(device);
    return devices.size() > failures.size() ? gradgate::Run() : failed_with(failures[devices.size() - 1]);
  };
  DeviceChoice().run(start, [] { return true; });
  return devices;
}

TEST(DeviceChoice, TooFewGpusAreSharedBeforeTheCpuIsTried) {
  const DeviceUse too_few{.raised = true, .needed = DeviceCall{"invalid device ordinal"}};
  DeviceUse still = too_few;
  still.placement = Placement::shared_nccl;
  EXPECT_THAT(tried({too_few}), ElementsAre(Device::automatic, Device::cuda));
  EXPECT_THAT(tried({too_few, still}), ElementsAre(Device::automatic, Device::cuda, Device::cpu));
  still.placement = Placement::own_gpus;
  EXPECT_THAT(tried({too_few, still}), ElementsAre(Device::automatic, Device::cuda));
}

TEST(DeviceChoice, AFaultOnAGpuIsNotHiddenOnTheCpu) {
  EXPECT_THAT(tried({{.asked = true, .raised = true}}), ElementsAre(Device::automatic));
}

}  // namespace
}  // namespace gradgate::testing
