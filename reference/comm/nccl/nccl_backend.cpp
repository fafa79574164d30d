#include "nccl_backend.hpp"

#include <ATen/ATen.h>
#include <cuda_runtime_api.h>
#include <nccl.h>

#include <cstring>
#include <exception>
#include <iostream>
#include <utility>

#include "comm/wait.hpp"

namespace gradgate::builtin::nccl {
namespace {

void check(cudaError_t status) {
  if (status != cudaSuccess) throw std::runtime_error(c10::str("CUDA: ", cudaGetErrorString(status)));
}

void check(ncclResult_t status) {
  if (status == ncclSuccess || status == ncclInProgress) return;
  throw std::runtime_error(c10::str("NCCL: ", ncclGetErrorString(status), ". ", ncclGetLastError(nullptr)));
}

ncclDataType_t type_of(const Tensor& values) {
  switch (values.scalar_type()) {
    case at::kDouble:
      return ncclFloat64;
    case at::kFloat:
      return ncclFloat32;
    case at::kHalf:
      return ncclFloat16;
    case at::kBFloat16:
      return ncclBfloat16;
    case at::kLong:
      return ncclInt64;
    default:
      throw std::runtime_error(c10::str("the NCCL back end has no type for ", values.scalar_type()));
  }
}

/// The first rank's identifier.
ncclUniqueId shared_identifier(Backend& bootstrap, int rank, int size) {
  ncclUniqueId id{};
  if (rank == 0) check(ncclGetUniqueId(&id));
  const Tensor all = at::empty({size, sizeof id}, at::kByte);
  bootstrap.all_gather(all, at::from_blob(&id, {sizeof id}, at::kByte));
  std::memcpy(&id, all.data_ptr(), sizeof id);
  return id;
}

class NcclBackend final : public Backend {
 public:
  NcclBackend(const ncclUniqueId& id, int rank, int size, int gpu, Seconds timeout) : gpu_(gpu), timeout_(timeout) {
    ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
    config.blocking = 0;  // A blocking communicator can wait for a missing rank inside a call, beyond any deadline.
    run([&] { check(ncclCommInitRankConfig(&comm_, size, id, rank, &config)); });
  }
  NcclBackend(const NcclBackend&) = delete;
  NcclBackend& operator=(const NcclBackend&) = delete;

  /// Both ways to end a communicator wait for the other ranks, which may be waiting for this one. So a rank that is
  /// failing takes neither: it must record its error first, and its exit then frees the GPU.
  ~NcclBackend() override {
    if (std::uncaught_exceptions() > 0) return;
    try {
      if (!failed_) run([&] { check(ncclCommFinalize(comm_)); });
      check(failed_ ? ncclCommAbort(comm_) : ncclCommDestroy(comm_));
    } catch (const std::exception& error) {
      std::cerr << "gradgate-trainer: a communicator did not end in order: " << error.what() << '\n';
    }
  }

  void all_reduce(const Tensor& values, Reduction reduction) override {
    const ncclRedOp_t op = reduction == Reduction::sum ? ncclSum : ncclMax;
    run([&] {
      check(ncclAllReduce(values.data_ptr(), values.data_ptr(), values.numel(), type_of(values), op, comm_, stream_));
    });
  }

  void all_gather(const Tensor& all, const Tensor& mine) override {
    run([&] { check(ncclAllGather(mine.data_ptr(), all.data_ptr(), mine.nbytes(), ncclUint8, comm_, stream_)); });
  }

  void reduce_scatter(const Tensor& mine, const Tensor& all) override {
    run([&] {
      check(ncclReduceScatter(all.data_ptr(), mine.data_ptr(), mine.numel(), type_of(mine), ncclSum, comm_, stream_));
    });
  }

  void exchange(const Tensor& outgoing, const Tensor& incoming, int peer) override {
    run([&] {
      check(ncclGroupStart());
      if (outgoing.defined()) check(ncclSend(outgoing.data_ptr(), outgoing.nbytes(), ncclUint8, peer, comm_, stream_));
      if (incoming.defined()) check(ncclRecv(incoming.data_ptr(), incoming.nbytes(), ncclUint8, peer, comm_, stream_));
      check(ncclGroupEnd());
    });
  }

 private:
  void run(const std::function<void()>& enqueue) {
    if (std::exchange(failed_, true)) throw std::runtime_error("NCCL: an earlier call on this communicator failed");
    check(cudaSetDevice(gpu_));
    enqueue();
    wait_until([this] { return finished(); }, timeout_);
    failed_ = false;
  }

  /// The stream says nothing of a call until NCCL has put it there.
  [[nodiscard]] bool finished() const {
    ncclResult_t state = ncclSuccess;
    check(ncclCommGetAsyncError(comm_, &state));
    check(state);
    if (state == ncclInProgress) return false;
    const cudaError_t status = cudaStreamQuery(stream_);
    if (status != cudaErrorNotReady) check(status);
    return status == cudaSuccess;
  }

  // LibTorch computes on the default stream, and the trainer never chooses another. So a call here follows the kernels
  // that wrote its input, with no event between.
  cudaStream_t stream_ = cudaStreamLegacy;
  ncclComm_t comm_ = nullptr;
  bool failed_ = false;
  int gpu_;
  Seconds timeout_;
};

}  // namespace

std::optional<std::string> version() {
  int code = 0;
  check(ncclGetVersion(&code));
  return c10::str(code / 10000, '.', code / 100 % 100, '.', code % 100);
}

std::shared_ptr<Backend> connect(Backend& bootstrap, int rank, int size, at::Device device, Seconds timeout) {
  return std::make_shared<NcclBackend>(shared_identifier(bootstrap, rank, size), rank, size, device.index(), timeout);
}

}  // namespace gradgate::builtin::nccl
