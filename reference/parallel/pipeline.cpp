#include "pipeline.hpp"

namespace gradgate::builtin {
namespace {

/// The link to a neighbouring stage. At an end of the pipeline it leads nowhere, and does nothing.
struct Link {
  const Communicator& stages;
  int peer;
  const StageWork& work;

  /// Sends `outgoing` if it is defined, while it receives for micro-batch `expected` if there is one.
  Tensor trade(const Tensor& outgoing, std::optional<std::int64_t> expected) const {  // NOLINT(modernize-use-nodiscard)
    if (peer < 0 || peer >= stages.size()) return {};
    Tensor incoming = expected ? work.empty_activation(*expected) : Tensor();
    stages.exchange(outgoing, incoming, peer);
    return incoming;
  }
  [[nodiscard]] Tensor receive(std::int64_t index) const { return trade({}, index); }
  void send(const Tensor& outgoing) const { trade(outgoing, std::nullopt); }
};

}  // namespace

void run_forward_only(const Communicator& stages, std::int64_t micro_batches, const StageWork& work) {
  const Link before{stages, stages.rank() - 1, work};
  const Link after{stages, stages.rank() + 1, work};
  for (std::int64_t index = 0; index < micro_batches; ++index) after.send(work.forward(index, before.receive(index)));
}

void run_one_forward_one_backward(const Communicator& stages, std::int64_t micro_batches, const StageWork& work) {
  const Link before{stages, stages.rank() - 1, work};
  const Link after{stages, stages.rank() + 1, work};
  const std::int64_t ahead = std::min<std::int64_t>(stages.size() - 1 - stages.rank(), micro_batches);
  run_forward_only(stages, ahead, work);

  // Neighbours send to each other at the same moment here, so each send is paired with a receive.
  Tensor input = ahead < micro_batches ? before.receive(ahead) : Tensor();
  for (std::int64_t index = ahead; index < micro_batches; ++index) {
    const Tensor output_gradient = after.trade(work.forward(index, input), index - ahead);
    const Tensor input_gradient = work.backward(index - ahead, output_gradient);
    input = before.trade(input_gradient, index + 1 < micro_batches ? std::optional(index + 1) : std::nullopt);
  }

  for (std::int64_t index = micro_batches - ahead; index < micro_batches; ++index) {
    before.send(work.backward(index, after.receive(index)));
  }
}

}  // namespace gradgate::builtin
