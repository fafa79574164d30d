#include "launch/limits.hpp"

#include <sched.h>

#include <algorithm>
#include <cmath>
#include <fstream>
#include <limits>
#include <optional>
#include <sstream>
#include <string>
#include <vector>

#include "common/text.hpp"

namespace gradgate {
namespace {

std::vector<std::string> lines_of(const fs::path& path) {
  std::vector<std::string> lines;
  std::ifstream file(path);
  for (std::string line; std::getline(file, line);) lines.push_back(line);
  return lines;
}

bool lists(const std::string& list, const std::string& item) { return std::ranges::count(split(list, ','), item) > 0; }

/// The folders of this process's cgroup and of those above it, as far as they are mounted. Version 2 has no
/// `controller`, and version 1 has a hierarchy for each.
std::vector<fs::path> cgroup_folders(const fs::path& root, const std::string& controller) {
  std::vector<fs::path> folders;
  for (const auto& membership : lines_of(root / "proc/self/cgroup")) {
    const auto fields = split(membership, ':');
    if (fields.size() < 3 || !(controller.empty() ? fields[1].empty() : lists(fields[1], controller))) continue;
    const fs::path own = membership.substr(fields[0].size() + fields[1].size() + 2);
    for (const auto& line : lines_of(root / "proc/self/mountinfo")) {
      const auto mount = split(line, ' ');
      if (mount.size() < 10 || mount[mount.size() - 3] != (controller.empty() ? "cgroup2" : "cgroup")) continue;
      if (!controller.empty() && !lists(mount.back(), controller)) continue;
      // A container may have only its own part of the hierarchy mounted.
      folders.push_back(root / fs::path(mount[4]).relative_path());
      for (const auto& part : own.lexically_relative(mount[3])) {
        if (part == "." || part == "..") break;
        folders.push_back(folders.back() / part);
      }
    }
  }
  return folders;
}

/// Nothing for `max`, -1 or a missing file, which all mean that there is no limit.
std::optional<double> limit_in(const fs::path& path) {
  double number = 0;
  return std::ifstream(path) >> number && number >= 0 ? std::optional(number) : std::nullopt;
}

std::optional<double> field_in(const fs::path& path, std::string_view name) {
  for (const auto& line : lines_of(path)) {
    std::string key;
    double number = 0;
    if (std::istringstream(line) >> key >> number && key == name) return number;
  }
  return std::nullopt;
}

}  // namespace

int usable_cores(const fs::path& root) {
  cpu_set_t allowed;
  // The call fails only where there are more cores than the set can hold.
  double cores = ::sched_getaffinity(0, sizeof allowed, &allowed) == 0 ? CPU_COUNT(&allowed) : CPU_SETSIZE;
  for (const auto& folder : cgroup_folders(root, "")) {
    double quota = 0;
    double period = 0;
    if (std::ifstream(folder / "cpu.max") >> quota >> period) cores = std::min(cores, quota / period);
  }
  for (const auto& folder : cgroup_folders(root, "cpu")) {
    const auto quota = limit_in(folder / "cpu.cfs_quota_us");
    const auto period = limit_in(folder / "cpu.cfs_period_us");
    if (quota && period) cores = std::min(cores, *quota / *period);
  }
  return std::max(static_cast<int>(std::ceil(cores)), 1);
}

std::uintmax_t usable_memory(const fs::path& root) {
  double bytes = 1024 * field_in(root / "proc/meminfo", "MemAvailable:").value_or(std::numeric_limits<int>::max());
  // A cgroup's use includes the page cache, which the kernel gives back when it must.
  const auto apply = [&](const fs::path& folder, const char* limit, const char* own_memory) {
    if (const auto most = limit_in(folder / limit))
      bytes = std::min(bytes, *most - field_in(folder / "memory.stat", own_memory).value_or(0));
  };
  for (const auto& folder : cgroup_folders(root, "")) {
    for (const char* limit : {"memory.max", "memory.high"}) apply(folder, limit, "anon");
  }
  for (const auto& folder : cgroup_folders(root, "memory")) apply(folder, "memory.limit_in_bytes", "total_rss");
  return static_cast<std::uintmax_t>(std::max(bytes, 0.0));
}

}  // namespace gradgate
