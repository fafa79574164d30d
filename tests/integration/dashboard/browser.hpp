#pragma once

#include <sys/types.h>

#include <optional>
#include <string>
#include <vector>

#include "support/sandbox.hpp"

namespace gradgate::testing {

/// One page in headless Chromium, driven through the DevTools protocol over a pair of pipes. It resolves no host.
class Browser {
 public:
  static std::optional<fs::path> find();

  explicit Browser(const fs::path& program);
  ~Browser();
  Browser(const Browser&) = delete;
  Browser& operator=(const Browser&) = delete;

  /// A command of the protocol, sent to the page.
  Json call(const std::string& method, const Json& params = Json::object());

  void open(const fs::path& file, const std::string& fragment = "");

  /// The value of a JavaScript expression. `all(selector)` and `text(selector)` are there to use.
  Json evaluate(const std::string& expression);

  /// Presses a real key, such as Tab, Enter or ArrowDown, and waits for the page to draw.
  void press(const std::string& key);

  /// Picks the option with this text in the select with this label.
  void choose(const std::string& label, const std::string& option);

  /// Exceptions, errors in the console, and requests for anything but the page itself.
  [[nodiscard]] const std::vector<std::string>& troubles() const { return troubles_; }

 private:
  Json receive();
  void wait_for_paint();

  Sandbox profile_;
  pid_t pid_ = 0;
  int to_browser_ = -1;
  int from_browser_ = -1;
  int last_id_ = 0;
  bool loaded_ = false;
  std::string session_;
  std::string unread_;
  std::vector<std::string> troubles_;
};

}  // namespace gradgate::testing
