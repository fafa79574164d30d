#include "launch/machine.hpp"

#include <fmt/format.h>
#include <netinet/in.h>
#include <sched.h>
#include <sys/socket.h>

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <fstream>
#include <random>

#include "common/files.hpp"
#include "common/text.hpp"
#include "launch/stop.hpp"

namespace gradgate {

int usable_cores() {
  cpu_set_t allowed;
  int cores = ::sched_getaffinity(0, sizeof allowed, &allowed) == 0 ? CPU_COUNT(&allowed) : 1;
  double quota = 0;
  double period = 0;
  if (std::ifstream("/sys/fs/cgroup/cpu.max") >> quota >> period)
    cores = std::min(cores, static_cast<int>(std::ceil(quota / period)));
  return std::max(cores, 1);
}

Port::Port() {
  // Below the ephemeral range, so that no outgoing connection takes it before the subject binds it.
  std::random_device entropy;
  for (int attempt = 0; attempt < 1000; ++attempt) {
    number = std::uniform_int_distribution(15000, 29000)(entropy);
    claim = claim_name(fmt::format("gradgate-port-{}", number));
    const Descriptor trial(checked(::socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0), "cannot make a socket"));
    sockaddr_in address{.sin_family = AF_INET, .sin_port = htons(number), .sin_addr = {htonl(INADDR_LOOPBACK)}};
    if (claim && ::bind(trial.get(), reinterpret_cast<sockaddr*>(&address), sizeof address) == 0) return;
  }
  throw std::runtime_error("no port from 15000 to 29000 is free on the loopback interface");
}

Machine::Machine(int jobs) : by_jobs_(jobs > 0), slots_(by_jobs_ ? jobs : usable_cores()), free_(slots_) {}

Machine::Lease::~Lease() {
  const std::scoped_lock lock(machine.mutex_);
  machine.free_ += slots;
  machine.changed_.notify_all();
}

std::unique_ptr<Machine::Lease> Machine::lease(int processes) {
  const int slots = by_jobs_ ? 1 : std::min(processes, slots_);
  std::unique_lock lock(mutex_);
  for (const auto ticket = next_ticket_++; !stop_requested(); changed_.wait_for(lock, std::chrono::milliseconds(100))) {
    if (ticket != serving_ || free_ < slots) continue;
    ++serving_;
    free_ -= slots;
    changed_.notify_all();
    return std::make_unique<Lease>(*this, slots);
  }
  return nullptr;
}

}  // namespace gradgate
