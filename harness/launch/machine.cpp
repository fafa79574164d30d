#include "launch/machine.hpp"

#include <fmt/format.h>
#include <netinet/in.h>
#include <sys/socket.h>

#include <algorithm>
#include <cstdlib>
#include <random>

#include "common/error.hpp"
#include "common/files.hpp"
#include "common/text.hpp"
#include "launch/stop.hpp"

namespace gradgate {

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
  throw MachineError("no port from 15000 to 29000 is free on the loopback interface");
}

Machine::Machine(int jobs, std::uintmax_t memory)
    : by_jobs_(jobs > 0), slots_(by_jobs_ ? jobs : usable_cores()), free_(slots_), memory_(memory) {}

void Machine::note_peak(std::uintmax_t bytes) {
  const std::scoped_lock lock(mutex_);
  peak_ = std::max(peak_, bytes);
}

bool Machine::has_memory_for(int processes) const {
  const std::uintmax_t each = peak_ > 0 ? peak_ : std::uintmax_t{1} << 30U;  // A guess, until a run has ended.
  return by_jobs_ || processes_ == 0 || each * static_cast<std::uintmax_t>(processes_ + processes) <= memory_;
}

Machine::Lease::~Lease() {
  const std::scoped_lock lock(machine.mutex_);
  machine.free_ += slots;
  machine.processes_ -= processes;
  machine.changed_.notify_all();
}

std::unique_ptr<Machine::Lease> Machine::lease(int processes, const std::function<bool()>& abandoned) {
  const auto slots_for = [&](int count) { return by_jobs_ ? 1 : std::min(count, slots_); };
  const auto fits = [&](int count) { return slots_for(count) <= free_ && has_memory_for(count); };
  const int slots = slots_for(processes);
  std::unique_lock lock(mutex_);
  const auto turn = queue_.insert(queue_.end(), processes);
  for (; !stop_requested() && !abandoned(); changed_.wait_for(lock, std::chrono::milliseconds(100))) {
    if (turn != std::ranges::find_if(queue_, fits)) continue;
    queue_.erase(turn);
    processes_ += processes;
    free_ -= slots;
    changed_.notify_all();
    return std::make_unique<Lease>(*this, slots, processes);
  }
  queue_.erase(turn);
  return nullptr;
}

}  // namespace gradgate
