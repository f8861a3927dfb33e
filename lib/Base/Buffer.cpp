//===- Buffer.cpp - Host memory for tensors -------------------------------===//

#include "vmesh/Base/Buffer.h"

#include <array>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <sys/mman.h>
#include <unistd.h>

namespace vmesh {

constexpr size_t kHugePageBytes = size_t{2} << 20;

void Buffer::Release::operator()(void *memory) const {
  if (mappedBytes)
    munmap(memory, mappedBytes);
  else
    std::free(memory);
}

Result<Buffer> Buffer::allocate(int64_t bytes) {
  if (Status fits = checkFitsInMemory(static_cast<double>(bytes)); !fits)
    return fits.getError();

  auto wanted = static_cast<size_t>(bytes);
  bool huge = wanted >= kHugePageBytes;
  size_t alignment = huge ? kHugePageBytes : kAlignment;
  size_t space = wanted + alignment;
  void *memory =
      huge ? mmap(nullptr, space, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)
           : std::calloc(space, 1);
  if (!memory || memory == MAP_FAILED)
    return Error{"out of memory: cannot allocate " + formatBytes(static_cast<double>(bytes))};

  Buffer buffer;
  buffer.owner = {memory, Release{huge ? space : 0}};
  buffer.start = static_cast<std::byte *>(std::align(alignment, wanted, memory, space));
#ifdef MADV_HUGEPAGE
  if (huge)
    madvise(buffer.start, wanted, MADV_HUGEPAGE);
#endif
  return buffer;
}

double findGroupLimit(std::istream &groups, const std::string &root) {
  double least = INFINITY;
  for (std::string number, controllers, group; std::getline(groups, number, ':') &&
                                               std::getline(groups, controllers, ':') &&
                                               std::getline(groups, group);) {
    // Version 2 has one tree, and version 1 one for each set of controllers.
    bool isVersion2 = controllers.empty();
    if (!isVersion2 && controllers != "memory")
      continue;
    for (std::filesystem::path folder = group;; folder = folder.parent_path()) {
      std::string file = isVersion2 ? root + folder.string() + "/memory.max"
                                    : root + "/memory" + folder.string() + "/memory.limit_in_bytes";
      if (double limit = 0; std::ifstream(file) >> limit)
        least = std::min(least, limit);
      if (!folder.has_relative_path())
        break;
    }
  }
  return least;
}

double getMemoryLimit() {
  double physical =
      static_cast<double>(sysconf(_SC_PHYS_PAGES)) * static_cast<double>(sysconf(_SC_PAGE_SIZE));
  std::ifstream groups("/proc/self/cgroup");
  return std::min(physical, findGroupLimit(groups, "/sys/fs/cgroup"));
}

Status checkFitsInMemory(double bytes) {
  static const double limit = getMemoryLimit();
  if (bytes <= limit)
    return {};
  return Error{"out of memory: this needs " + formatBytes(bytes) + ", and the machine has " +
               formatBytes(limit)};
}

std::string formatBytes(double bytes) {
  constexpr std::array kUnits = {"B", "KiB", "MiB", "GiB", "TiB", "PiB"};
  size_t unit = 0;
  for (; bytes >= 1024 && unit + 1 < kUnits.size(); ++unit)
    bytes /= 1024;
  std::array<char, 48> text{};
  std::snprintf(text.data(), text.size(), "%.*f %s", unit ? 1 : 0, bytes, kUnits[unit]);
  return text.data();
}

} // namespace vmesh
