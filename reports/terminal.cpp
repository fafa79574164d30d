#include "reports/terminal.hpp"

#include <fmt/format.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "common/files.hpp"

namespace gradgate {
namespace {

std::string styled(bool colour, int code, std::string_view text) {
  return colour ? fmt::format("\x1b[{}m{}\x1b[0m", code, text) : std::string(text);
}

}  // namespace

Terminal Terminal::of(int descriptor) {
  Terminal terminal;
  terminal.live = ::isatty(descriptor) == 1 && environment_variable("TERM") != "dumb";
  const auto forced = environment_variable("FORCE_COLOR");
  terminal.colour = environment_variable("NO_COLOR").empty() && (terminal.live || (!forced.empty() && forced != "0"));
  winsize size{};
  if (terminal.live) terminal.width = ::ioctl(descriptor, TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col : 80;
  return terminal;
}

std::string Terminal::paint(std::string_view text, Standing standing) const {
  constexpr std::array codes{2, 32, 36, 33, 31};  // Dim, green, cyan, yellow, red.
  return styled(colour, codes[static_cast<std::size_t>(standing)], text);
}

std::string Terminal::bold(std::string_view text) const { return styled(colour, 1, text); }

std::string Terminal::dim(std::string_view text) const { return styled(colour, 2, text); }

}  // namespace gradgate
