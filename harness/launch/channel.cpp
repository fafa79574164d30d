#include "launch/channel.hpp"

#include <fmt/format.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstring>
#include <random>
#include <system_error>

#include "common/error.hpp"

namespace gradgate {

Descriptor::~Descriptor() {
  if (number_ >= 0) ::close(number_);
}

int checked(int result, const char* action) {
  if (result < 0) throw MachineError(fmt::format("{}: {}", action, std::generic_category().message(errno)));
  return result;
}

void wait_readable(const std::vector<int>& descriptors, int milliseconds) {
  std::vector<pollfd> watched;
  watched.reserve(descriptors.size());
  for (const int descriptor : descriptors) watched.push_back({.fd = descriptor, .events = POLLIN});
  ::poll(watched.data(), watched.size(), milliseconds);
}

std::pair<Channel, Descriptor> Channel::pair() {
  std::array<int, 2> ends{};
  checked(::socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()), "cannot make a socket pair");
  return {Channel(Descriptor(ends[0])), Descriptor(ends[1])};
}

bool Channel::send(const Json& message, int attached) {
  std::string line = dump_json(message) + "\n";
  const timeval patience{.tv_sec = 5};  // A stopped peer must not stop the gate.
  ::setsockopt(socket_.get(), SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof patience);
  for (std::size_t sent = 0; sent < line.size();) {
    iovec rest{line.data() + sent, line.size() - sent};
    msghdr header{.msg_iov = &rest, .msg_iovlen = 1};
    alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof attached)> control{};
    if (attached >= 0 && sent == 0) {
      header.msg_control = control.data();
      header.msg_controllen = control.size();
      cmsghdr* rights = CMSG_FIRSTHDR(&header);
      rights->cmsg_len = CMSG_LEN(sizeof attached);
      rights->cmsg_level = SOL_SOCKET;
      rights->cmsg_type = SCM_RIGHTS;
      std::memcpy(CMSG_DATA(rights), &attached, sizeof attached);
    }
    const auto count = ::sendmsg(socket_.get(), &header, MSG_NOSIGNAL);
    if (count < 0 && errno != EINTR) return false;
    if (count > 0) sent += static_cast<std::size_t>(count);
  }
  return true;
}

std::optional<Json> Channel::receive() {
  while (!closed_ && pending_.find('\n') == std::string::npos) {
    std::array<char, 4096> block{};
    const auto count = ::recv(socket_.get(), block.data(), block.size(), MSG_DONTWAIT);
    if (count < 0 && (errno == EAGAIN || errno == EINTR)) return std::nullopt;
    closed_ = count <= 0;
    if (!closed_) pending_.append(block.data(), static_cast<std::size_t>(count));
  }
  const auto end = pending_.find('\n');
  if (end == std::string::npos) return std::nullopt;
  Json message = Json::parse(pending_.substr(0, end), nullptr, false);
  pending_.erase(0, end + 1);
  return message.is_object() ? message : Json::object();
}

void Channel::hang_up() { ::shutdown(socket_.get(), SHUT_WR); }

Descriptor claim_name(const std::string& name) {
  Descriptor socket(checked(::socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0), "cannot make a socket"));
  sockaddr_un address{.sun_family = AF_UNIX};
  const auto length =
      offsetof(sockaddr_un, sun_path) + 1 + name.copy(address.sun_path + 1, sizeof address.sun_path - 1);
  if (::bind(socket.get(), reinterpret_cast<sockaddr*>(&address), length) != 0) return {};
  return socket;
}

Listener::Listener()
    : name_(fmt::format("gradgate-{}-{:x}", ::getpid(), std::random_device()())), socket_(claim_name(name_)) {
  checked(::listen(socket_.get(), SOMAXCONN), "cannot listen on a Unix socket");
}

std::optional<Channel> Listener::accept() {
  Descriptor peer(::accept4(socket_.get(), nullptr, nullptr, SOCK_CLOEXEC));
  ucred credentials{};
  socklen_t size = sizeof credentials;
  if (!peer || ::getsockopt(peer.get(), SOL_SOCKET, SO_PEERCRED, &credentials, &size) != 0 ||
      credentials.uid != ::geteuid()) {
    return std::nullopt;
  }
  return Channel(std::move(peer));
}

}  // namespace gradgate
