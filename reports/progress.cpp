#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <condition_variable>
#include <cstdio>
#include <mutex>
#include <thread>

#include "reports/outputs.hpp"
#include "reports/summary_text.hpp"
#include "reports/terminal.hpp"

namespace gradgate {

struct Progress::State {
  using Clock = std::chrono::steady_clock;

  std::size_t cells = 0;
  std::size_t done = 0;
  std::size_t failed = 0;
  std::string doing;
  Terminal terminal = Terminal::of(STDERR_FILENO);
  Clock::time_point start = Clock::now();
  Clock::time_point last_line = start;
  std::mutex mutex;
  std::condition_variable_any wake;
  std::jthread ticker;

  [[nodiscard]] long seconds() const {
    return std::chrono::duration_cast<std::chrono::seconds>(Clock::now() - start).count();
  }

  [[nodiscard]] std::string bar() const {
    const std::size_t width = Terminal::of(STDERR_FILENO).width - 1;  // A line that wraps cannot be drawn again.
    const std::size_t length = std::min<std::size_t>(24, width / 4);
    const std::size_t filled = cells == 0 ? length : length * std::min(done, cells) / cells;
    const auto failures = failed == 0 ? "" : fmt::format("  {} failed", failed);
    const auto text = fmt::format("{}/{}{}  {} s  {}", done, cells, failures, seconds(), doing);
    return fmt::format(
        "[{}{}] {}", terminal.paint(std::string(filled, '#'), failed == 0 ? Standing::passed : Standing::failed),
        terminal.dim(std::string(length - filled, '-')), clipped(text, width - std::min(width, length + 3)));
  }

  /// Prints `line`, unless it is empty, above the bar. A closed or full standard error must not end the run.
  void show(const std::string& line) {
    std::string text = line.empty() ? "" : line + "\n";
    if (!line.empty()) last_line = Clock::now();
    if (terminal.live) text = fmt::format("\r\x1b[K{}{}", text, bar());
    std::fputs(text.c_str(), stderr);
  }

  /// Keeps the clock on the bar running. Off a terminal it gives a sign of life, as CI systems end silent jobs.
  void tick(const std::stop_token& stop) {
    constexpr std::chrono::seconds longest_silence{60};
    std::unique_lock lock(mutex);
    while (!wake.wait_for(lock, stop, std::chrono::seconds(1), [&] { return stop.stop_requested(); })) {
      const bool silent = !terminal.live && Clock::now() - last_line > longest_silence;
      show(silent ? fmt::format("[{}/{}] still running after {} s: {}", done, cells, seconds(), doing) : "");
    }
  }
};

Progress::Progress(std::size_t cells) : state_(std::make_unique<State>()) {
  state_->cells = cells;
  state_->show("");
  state_->ticker = std::jthread([state = state_.get()](const std::stop_token& stop) { state->tick(stop); });
}

Progress::~Progress() {
  state_->ticker = {};
  if (state_->terminal.live) std::fputs("\r\x1b[K", stderr);
}

void Progress::started(const std::string& what) {
  const std::scoped_lock lock(state_->mutex);
  state_->doing = printable_line(without_secrets(what));
  state_->show("");
}

void Progress::finished(const CellReport& cell) {
  const std::scoped_lock lock(state_->mutex);
  const Standing standing = standing_of(cell, false);
  ++state_->done;
  if (standing == Standing::failed) ++state_->failed;
  if (state_->terminal.live && standing < Standing::unjudged) {
    state_->show("");
    return;
  }
  state_->show(fmt::format("[{:>{}}/{}] {}  {}  {}", state_->done, std::to_string(state_->cells).size(), state_->cells,
                           state_->terminal.paint(fmt::format("{:8}", outcome_text(cell)), standing),
                           printable_line(without_secrets(cell.id)), seconds_text(cell.seconds)));
}

void Progress::say(const std::string& line) {
  const std::scoped_lock lock(state_->mutex);
  state_->show(printable(without_secrets(line)));
}

}  // namespace gradgate
