#pragma once

#include <optional>
#include <string>

namespace gradgate::builtin {

/// Lines to and from the gate, over a Unix socket in the abstract namespace. Throws std::system_error.
class GateConnection {
 public:
  explicit GateConnection(const std::string& name);
  ~GateConnection();
  GateConnection(const GateConnection&) = delete;
  GateConnection& operator=(const GateConnection&) = delete;

  /// False, or nothing, once the gate has closed its end.
  [[nodiscard]] bool send_line(std::string line) const;
  std::optional<std::string> read_line();

 private:
  int socket_;
  std::string unread_;
};

}  // namespace gradgate::builtin
