#include "launch/cluster.hpp"

#include <ifaddrs.h>
#include <net/if.h>
#include <netdb.h>
#include <netinet/in.h>
#include <unistd.h>

#include <array>
#include <condition_variable>
#include <csignal>
#include <fstream>
#include <functional>
#include <mutex>

#include "common/error.hpp"
#include "common/text.hpp"
#include "launch/channel.hpp"
#include "launch/process_tree.hpp"

namespace gradgate {
namespace {

constexpr double meeting_seconds = 120;

std::string host_name() {
  std::array<char, 256> name{};
  ::gethostname(name.data(), name.size() - 1);
  return name.data();
}

void wait_for_other_nodes(const RunFolder& folder, const std::function<bool()>& have_come) {
  for (const auto start = Clock::now(); !have_come(); std::this_thread::sleep_for(std::chrono::milliseconds(50))) {
    if (seconds_since(start) < meeting_seconds) continue;
    throw MachineError(fmt::format("the other nodes wrote nothing to {} in {} s. Choose an --out that all nodes share",
                                   folder.root.string(), meeting_seconds));
  }
}

in_addr_t ipv4_of(const sockaddr* address) { return reinterpret_cast<const sockaddr_in*>(address)->sin_addr.s_addr; }

/// This machine's IPv4 addresses other than loopback, each with its interface.
std::map<in_addr_t, std::string> own_interfaces() {
  std::map<in_addr_t, std::string> interfaces;
  ifaddrs* first = nullptr;
  if (::getifaddrs(&first) != 0) return interfaces;
  for (const ifaddrs* entry = first; entry != nullptr; entry = entry->ifa_next) {
    const bool usable = (entry->ifa_flags & IFF_UP) != 0 && (entry->ifa_flags & IFF_LOOPBACK) == 0;
    if (usable && entry->ifa_addr != nullptr && entry->ifa_addr->sa_family == AF_INET) {
      interfaces[ipv4_of(entry->ifa_addr)] = entry->ifa_name;
    }
  }
  ::freeifaddrs(first);
  return interfaces;
}

/// The one of `interfaces` that `host` names, or an empty string.
std::string interface_named(const std::string& host, const std::map<in_addr_t, std::string>& interfaces) {
  const addrinfo wanted{.ai_family = AF_INET};
  addrinfo* first = nullptr;
  if (::getaddrinfo(host.c_str(), nullptr, &wanted, &first) != 0) return {};
  std::string name;
  for (const addrinfo* entry = first; entry != nullptr; entry = entry->ai_next) {
    if (const auto found = interfaces.find(ipv4_of(entry->ai_addr)); found != interfaces.end()) name = found->second;
  }
  ::freeaddrinfo(first);
  return name;
}

fs::path stack_request(const RunFolder& folder) { return folder.root / "stacks-wanted"; }

void signal_for_stack(const RunFolder& folder, int rank) {
  std::string line;
  std::getline(std::ifstream(folder.trace() / fmt::format("rank-{}.jsonl", rank)), line);
  const Json header = Json::parse(line, nullptr, false);
  if (!header.is_object() || !header.value("stack_signal", Json()).is_number_integer()) return;
  for (const auto& process : process_trees({::getpid()})) {
    if (header.value("pid", Json()) == process.pid) ::kill(process.pid, header["stack_signal"].get<int>());
  }
}

}  // namespace

std::vector<std::string> hosts_in(const fs::path& hostfile) {
  std::vector<std::string> hosts;
  for (const auto& line : split(hostfile.empty() ? "" : read_file(hostfile), '\n')) {
    const auto text = trim(line);
    const auto host = text.substr(0, text.find_first_of(" \t#"));
    if (!host.empty()) hosts.emplace_back(host.substr(host.find('@') + 1));
  }
  return hosts;
}

std::vector<int> tasks_per_node(const std::string& list) {
  std::vector<int> tasks;
  for (const auto& item : split(list, ',')) {
    const auto times = item.find("(x");
    if (!item.empty())
      tasks.insert(tasks.end(), times == std::string::npos ? 1 : std::stoul(item.substr(times + 2)), std::stoi(item));
  }
  return tasks;
}

void number_nodes(const RunFolder& folder, Place& place) {
  const auto file_of = [&](int rank) { return folder.root / fmt::format("host-{}", rank); };
  write_file(file_of(place.rank), host_name());
  std::vector<std::string> nodes;
  for (int rank = 0; rank < place.world_size; ++rank) {
    wait_for_other_nodes(folder, [&] { return fs::exists(file_of(rank)); });
    if (auto host = read_file(file_of(rank)); std::ranges::count(nodes, host) == 0) nodes.push_back(std::move(host));
  }
  place.node = static_cast<int>(std::ranges::find(nodes, host_name()) - nodes.begin());
  place.nodes = static_cast<int>(nodes.size());
}

void meet_other_nodes(const RunFolder& folder, int rank, const std::vector<std::string>& hosts, Environment& env) {
  const std::string hostname = host_name();
  const auto interfaces = own_interfaces();
  const auto listed =
      std::ranges::find_if(hosts, [&](const auto& host) { return !interface_named(host, interfaces).empty(); });

  // Gloo listens where the host's name leads, and Debian's /etc/hosts leads that to loopback.
  if (interface_named(hostname, interfaces).empty()) {
    if (listed != hosts.end()) env.try_emplace("GLOO_SOCKET_IFNAME", interface_named(*listed, interfaces));
    if (interfaces.size() == 1) env.try_emplace("GLOO_SOCKET_IFNAME", interfaces.begin()->second);
  }

  if (!env["MASTER_ADDR"].empty()) return;
  const fs::path file = folder.root / "master";
  if (rank == 0) write_file(file, listed == hosts.end() ? hostname : *listed);
  wait_for_other_nodes(folder, [&] { return fs::exists(file); });
  env["MASTER_ADDR"] = read_file(file);
}

void request_stacks(const RunFolder& folder) { std::ofstream(stack_request(folder)).flush(); }

std::jthread relay_stack_requests(const RunFolder& folder, int rank) {
  // The thread inherits this mask, and so takes none of the signals that the rank's keeper waits for.
  sigset_t all;
  sigset_t before;
  ::sigfillset(&all);
  ::pthread_sigmask(SIG_BLOCK, &all, &before);
  std::jthread relay([folder, rank](const std::stop_token& stop) {
    std::mutex mutex;
    std::unique_lock lock(mutex);
    std::condition_variable_any wake;
    for (std::error_code ignored; !fs::exists(stack_request(folder), ignored);) {
      if (wake.wait_for(lock, stop, std::chrono::milliseconds(200), [&] { return stop.stop_requested(); })) return;
    }
    signal_for_stack(folder, rank);
  });
  ::pthread_sigmask(SIG_SETMASK, &before, nullptr);
  return relay;
}

}  // namespace gradgate
