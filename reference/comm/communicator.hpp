#pragma once

#include <memory>
#include <source_location>
#include <string>
#include <vector>

#include "comm/backend.hpp"
#include "gradgate/recorder.hpp"

namespace gradgate::builtin {

/// A group of ranks. It records each call in the trace, and refuses a tensor that is not on its device.
class Communicator {
 public:
  using Place = std::source_location;

  /// `members` are ranks of the world, and `rank` is an index into them. A group of one needs no back end.
  Communicator(std::shared_ptr<Backend> backend, std::vector<int> members, int rank, at::Device device,
               Recorder& recorder)
      : backend_(std::move(backend)),
        members_(std::move(members)),
        rank_(rank),
        device_(device),
        recorder_(&recorder) {}

  [[nodiscard]] int rank() const { return rank_; }
  [[nodiscard]] int size() const { return static_cast<int>(members_.size()); }
  [[nodiscard]] bool is_first() const { return rank_ == 0; }
  [[nodiscard]] bool is_last() const { return rank_ == size() - 1; }
  [[nodiscard]] at::Device device() const { return device_; }

  /// In place.
  void all_reduce(const Tensor& values, Reduction reduction = Reduction::sum, Place place = Place::current()) const;
  [[nodiscard]] double sum(double value, Place place = Place::current()) const;

  /// Every rank's tensor, stacked.
  [[nodiscard]] Tensor all_gather(const Tensor& mine, Place place = Place::current()) const;
  /// The sum over ranks of `all[rank()]`.
  [[nodiscard]] Tensor reduce_scatter(const Tensor& all, Place place = Place::current()) const;

  /// Sends `outgoing` to `peer` while it fills `incoming` from there. Either may be undefined.
  void exchange(const Tensor& outgoing, const Tensor& incoming, int peer, Place place = Place::current()) const;

  void barrier(Place place = Place::current()) const;

 private:
  void enter(const char* call, const Tensor& values, Place place, std::optional<int> peer = std::nullopt) const;

  std::shared_ptr<Backend> backend_;
  std::vector<int> members_;
  int rank_;
  at::Device device_;
  Recorder* recorder_;
};

}  // namespace gradgate::builtin
