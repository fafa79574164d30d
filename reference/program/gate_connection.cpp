#include "gate_connection.hpp"

#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <array>
#include <cstddef>
#include <system_error>

namespace gradgate::builtin {

GateConnection::GateConnection(const std::string& name) : socket_(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0)) {
  sockaddr_un address{.sun_family = AF_UNIX};
  const std::size_t length = name.copy(&address.sun_path[1], sizeof address.sun_path - 1);
  const auto size = static_cast<socklen_t>(offsetof(sockaddr_un, sun_path) + 1 + length);
  if (socket_ < 0 || connect(socket_, reinterpret_cast<const sockaddr*>(&address), size) != 0) {
    const int error = errno;
    close(socket_);
    throw std::system_error(error, std::generic_category(), "cannot reach the gate at " + name);
  }
}

GateConnection::~GateConnection() { close(socket_); }

bool GateConnection::send_line(std::string line) const {
  line += '\n';
  while (!line.empty()) {
    const ssize_t sent = send(socket_, line.data(), line.size(), MSG_NOSIGNAL);
    if (sent < 0 && errno != EINTR) return false;
    if (sent > 0) line.erase(0, sent);
  }
  return true;
}

std::optional<std::string> GateConnection::read_line() {
  std::array<char, 4096> buffer{};
  while (unread_.find('\n') == std::string::npos) {
    const ssize_t received = recv(socket_, buffer.data(), buffer.size(), 0);
    if (received == 0 || (received < 0 && errno != EINTR)) return std::nullopt;
    if (received > 0) unread_.append(buffer.data(), received);
  }
  std::string line = unread_.substr(0, unread_.find('\n'));
  unread_.erase(0, line.size() + 1);
  return line;
}

}  // namespace gradgate::builtin
