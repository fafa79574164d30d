#pragma once

#include <condition_variable>
#include <cstdint>
#include <functional>
#include <list>
#include <memory>
#include <mutex>

#include "launch/channel.hpp"
#include "launch/limits.hpp"

namespace gradgate {

/// A free TCP port that no other gate on this machine takes while this lives.
struct Port {
  Port();

  int number = 0;
  Descriptor claim;
};

/// Shares the cores and the memory between runs, first come first served.
class Machine {
 public:
  /// With `jobs`, so many runs go side by side, whatever their size.
  explicit Machine(int jobs, std::uintmax_t memory = usable_memory());

  struct Lease {
    Lease(Machine& machine, int slots, int processes) : machine(machine), slots(slots), processes(processes) {}
    Lease(const Lease&) = delete;
    Lease& operator=(const Lease&) = delete;
    ~Lease();

    Machine& machine;
    int slots;
    int processes;
  };

  /// Waits for room, which goes to the earliest run that fits. One that is too large for the machine gets it alone.
  /// Null once it is abandoned, or a stop is requested.
  std::unique_ptr<Lease> lease(int processes, const std::function<bool()>& abandoned);

  /// Each process is taken to need as much memory as the largest so far.
  void note_peak(std::uintmax_t bytes);

  [[nodiscard]] int slots() const { return slots_; }

 private:
  [[nodiscard]] bool has_memory_for(int processes) const;

  bool by_jobs_;
  int slots_;
  int free_;
  int processes_ = 0;
  std::uintmax_t memory_;
  std::uintmax_t peak_ = 0;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::list<int> queue_;
};

}  // namespace gradgate
