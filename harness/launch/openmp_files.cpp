#include "launch/openmp_files.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include <cstdlib>

#include "launch/process_tree.hpp"

namespace gradgate {

void remove_stale_openmp_files(fs::file_time_type since) {
  constexpr std::string_view head = "__KMP_REGISTERED_LIB_";
  std::error_code gone;
  for (fs::directory_iterator at("/dev/shm", gone); at != fs::directory_iterator(); at.increment(gone)) {
    const std::string name = at->path().filename();
    if (!name.starts_with(head)) continue;
    const auto pid = static_cast<int>(std::strtol(name.substr(head.size()).c_str(), nullptr, 10));
    if (name == fmt::format("{}{}_{}", head, pid, ::getuid()) && at->last_write_time(gone) >= since &&
        !process_status(pid))
      fs::remove(at->path(), gone);
  }
}

}  // namespace gradgate
