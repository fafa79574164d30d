#include "mpi_backend.hpp"

#include <ATen/ATen.h>
#include <mpi.h>

#include <array>
#include <map>

#include "comm/wait.hpp"

namespace gradgate::builtin::mpi {
namespace {

void check(int status) {
  if (status == MPI_SUCCESS) return;
  std::array<char, MPI_MAX_ERROR_STRING> text{};
  int length = 0;
  MPI_Error_string(status, text.data(), &length);
  throw std::runtime_error(text.data());
}

int byte_count(const Tensor& values) {
  if (!std::in_range<int>(values.nbytes())) throw std::runtime_error("MPI cannot send 2 GiB in one message");
  return static_cast<int>(values.nbytes());
}

/// Where to receive what is meant for `target`.
Tensor host_buffer(const Tensor& target) {
  return target.is_cpu() ? target : at::empty(target.sizes(), target.options().device(at::kCPU));
}

/// MPI moves the bytes and LibTorch adds them: MPI has no 16-bit floats, and does not promise all ranks the same bits.
/// That also takes one round of messages, which is what counts when ranks outnumber cores.
class MpiBackend final : public Backend {
 public:
  MpiBackend(MPI_Comm comm, int size, Seconds timeout) : comm_(comm), size_(size), timeout_(timeout) {}

  void all_reduce(const Tensor& values, Reduction reduction) override {
    const Tensor all = at::empty({size_, values.numel()}, values.options().device(at::kCPU));
    all_gather(all, values);
    values.view(-1).copy_(reduction == Reduction::sum ? all.sum(0) : all.amax(0));
  }

  void all_gather(const Tensor& all, const Tensor& mine) override {
    const Tensor outgoing = mine.cpu();
    const Tensor incoming = host_buffer(all);
    const int bytes = byte_count(mine);
    MPI_Request request = MPI_REQUEST_NULL;
    check(MPI_Iallgather(outgoing.data_ptr(), bytes, MPI_BYTE, incoming.data_ptr(), bytes, MPI_BYTE, comm_, &request));
    wait(request);
    all.copy_(incoming);
  }

  void reduce_scatter(const Tensor& mine, const Tensor& all) override {
    const Tensor outgoing = all.cpu();
    const Tensor incoming = at::empty_like(outgoing);
    const int bytes = byte_count(mine);
    MPI_Request request = MPI_REQUEST_NULL;
    check(MPI_Ialltoall(outgoing.data_ptr(), bytes, MPI_BYTE, incoming.data_ptr(), bytes, MPI_BYTE, comm_, &request));
    wait(request);
    mine.copy_(incoming.sum(0));
  }

  void exchange(const Tensor& outgoing, const Tensor& incoming, int peer) override {
    const Tensor sent = outgoing.defined() ? outgoing.cpu() : Tensor();
    const Tensor received = incoming.defined() ? host_buffer(incoming) : Tensor();
    MPI_Request sending = MPI_REQUEST_NULL;
    MPI_Request receiving = MPI_REQUEST_NULL;
    if (sent.defined()) check(MPI_Isend(sent.data_ptr(), byte_count(sent), MPI_BYTE, peer, 0, comm_, &sending));
    if (received.defined()) {
      check(MPI_Irecv(received.data_ptr(), byte_count(received), MPI_BYTE, peer, 0, comm_, &receiving));
      wait(receiving);
      incoming.copy_(received);
    }
    wait(sending);
  }

 private:
  /// MPI's own wait spins.
  void wait(MPI_Request& request) const {
    const auto done = [&] {
      int finished = 0;
      check(MPI_Test(&request, &finished, MPI_STATUS_IGNORE));
      return finished != 0;
    };
    wait_until(done, timeout_);
  }

  MPI_Comm comm_;
  int size_;
  Seconds timeout_;
};

MPI_Comm create_comm(const std::vector<int>& members) {
  MPI_Group world = MPI_GROUP_NULL;
  MPI_Group group = MPI_GROUP_NULL;
  MPI_Comm comm = MPI_COMM_NULL;
  check(MPI_Comm_group(MPI_COMM_WORLD, &world));
  check(MPI_Group_incl(world, static_cast<int>(members.size()), members.data(), &group));
  check(MPI_Comm_create_group(MPI_COMM_WORLD, group, 0, &comm));
  check(MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN));
  MPI_Group_free(&group);
  MPI_Group_free(&world);
  return comm;
}

}  // namespace

Position start() {
  setenv("OMPI_MCA_mpi_yield_when_idle", "1", /*overwrite=*/0);  // For the calls that have no non-blocking form.
  int provided = 0;
  check(MPI_Init_thread(nullptr, nullptr, MPI_THREAD_FUNNELED, &provided));
  Position position;
  MPI_Comm host = MPI_COMM_NULL;
  check(MPI_Comm_rank(MPI_COMM_WORLD, &position.rank));
  check(MPI_Comm_size(MPI_COMM_WORLD, &position.size));
  check(MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &host));
  check(MPI_Comm_rank(host, &position.local_rank));
  MPI_Comm_free(&host);
  return position;
}

void stop() { MPI_Finalize(); }

std::string version() {
  std::array<char, MPI_MAX_LIBRARY_VERSION_STRING> text{};
  int length = 0;
  check(MPI_Get_library_version(text.data(), &length));
  const std::string_view all = text.data();
  return std::string(all.substr(0, all.find_first_of(",\n")));
}

std::shared_ptr<Backend> connect(const std::string& purpose, const std::vector<int>& members, Seconds timeout) {
  // Kept for later jobs, because making one spins. A job that ends leaves no message behind in it.
  static std::map<std::pair<std::string, std::vector<int>>, MPI_Comm> comms;
  const auto [entry, is_new] = comms.try_emplace({purpose, members}, MPI_COMM_NULL);
  if (is_new) entry->second = create_comm(members);
  return std::make_shared<MpiBackend>(entry->second, static_cast<int>(members.size()), timeout);
}

}  // namespace gradgate::builtin::mpi
