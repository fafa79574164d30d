#pragma once

#include <chrono>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "common/json.hpp"

namespace gradgate {

using Clock = std::chrono::steady_clock;

inline double seconds_since(Clock::time_point start) {
  return std::chrono::duration<double>(Clock::now() - start).count();
}

/// Owns a file descriptor.
class Descriptor {
 public:
  Descriptor() = default;
  explicit Descriptor(int number) : number_(number) {}
  Descriptor(Descriptor&& other) noexcept : number_(std::exchange(other.number_, -1)) {}
  Descriptor& operator=(Descriptor&& other) noexcept {
    std::swap(number_, other.number_);
    return *this;
  }
  ~Descriptor();

  [[nodiscard]] int get() const { return number_; }
  explicit operator bool() const { return number_ >= 0; }

 private:
  int number_ = -1;
};

/// Throws MachineError, with what errno says, if `result` is negative.
int checked(int result, const char* action);

/// Waits until one of these can be read, or is closed. Negative ones are passed over.
void wait_readable(const std::vector<int>& descriptors, int milliseconds);

/// Lines of JSON over a Unix socket.
class Channel {
 public:
  Channel() = default;
  explicit Channel(Descriptor socket) : socket_(std::move(socket)) {}

  /// A channel, and the descriptor of its other end.
  static std::pair<Channel, Descriptor> pair();

  /// Returns false if the other end has gone. `attached` travels with the message.
  bool send(const Json& message, int attached = -1);

  /// The next whole message, without waiting.
  std::optional<Json> receive();

  /// Tells the other end that nothing more comes, while its answers can still be read.
  void hang_up();

  [[nodiscard]] bool closed() const { return closed_; }
  [[nodiscard]] int descriptor() const { return closed_ ? -1 : socket_.get(); }

 private:
  Descriptor socket_;
  std::string pending_;
  bool closed_ = false;
};

/// Holds a name in the abstract socket namespace, which the kernel frees however its holder dies. Empty if it is taken.
Descriptor claim_name(const std::string& name);

/// A socket under a fresh name, that takes connections from this user only.
class Listener {
 public:
  Listener();

  [[nodiscard]] const std::string& name() const { return name_; }
  [[nodiscard]] int descriptor() const { return socket_.get(); }
  std::optional<Channel> accept();

 private:
  std::string name_;
  Descriptor socket_;
};

}  // namespace gradgate
