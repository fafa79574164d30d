#include "trace/read_trace.hpp"

#include <sys/mman.h>
#include <unistd.h>

#include <fstream>

#include "fuzz.hpp"

gradgate::Log gradgate::fuzz::read(const std::string& bytes) {
  // The reader takes a path, so the input goes into a file in memory.
  static const std::string path = "/proc/self/fd/" + std::to_string(::memfd_create("trace", 0));
  std::ofstream(path, std::ios::binary) << bytes;
  return scalars_of(read_trace(path));
}
