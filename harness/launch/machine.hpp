#pragma once

#include <condition_variable>
#include <cstdint>
#include <memory>
#include <mutex>

#include "launch/channel.hpp"

namespace gradgate {

/// The cores that this process may use, by its affinity and its cgroup's quota.
int usable_cores();

/// A free TCP port that no other gate on this machine takes while this lives.
struct Port {
  Port();

  int number = 0;
  Descriptor claim;
};

/// Shares the cores between runs, first come first served.
class Machine {
 public:
  /// With `jobs`, so many runs go side by side, whatever their size.
  explicit Machine(int jobs);

  struct Lease {
    Lease(Machine& machine, int slots) : machine(machine), slots(slots) {}
    Lease(const Lease&) = delete;
    Lease& operator=(const Lease&) = delete;
    ~Lease();

    Machine& machine;
    int slots;
  };

  /// Waits for room. A run with more processes than there are cores gets them all. Null once a stop is requested.
  std::unique_ptr<Lease> lease(int processes);

  [[nodiscard]] int slots() const { return slots_; }

 private:
  bool by_jobs_;
  int slots_;
  int free_;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::uint64_t next_ticket_ = 0;
  std::uint64_t serving_ = 0;
};

}  // namespace gradgate
