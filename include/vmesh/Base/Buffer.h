//===- Buffer.h - Host memory for tensors ---------------------------------===//

#pragma once

#include "vmesh/Base/Result.h"

#include <cstddef>
#include <cstdint>
#include <iosfwd>
#include <memory>

namespace vmesh {

/// Zeroed memory, aligned to a cache line. A large buffer asks for huge pages.
class Buffer {
public:
  static constexpr int64_t kAlignment = 64;

  Buffer() = default;
  static Result<Buffer> allocate(int64_t bytes);

  std::byte *data() const { return start; }

private:
  struct Release {
    /// Zero if the memory came from the heap.
    size_t mappedBytes;
    void operator()(void *memory) const;
  };
  std::unique_ptr<void, Release> owner{nullptr, Release{0}};
  std::byte *start = nullptr;
};

/// The machine's, or less in a control group.
double getMemoryLimit();
/// Fails if `bytes` is more than that.
Status checkFitsInMemory(double bytes);

/// The least limit on memory of the control groups in `groups`, which reads as /proc/self/cgroup
/// does, and of those around them. They are mounted at `root`. Infinite if there is none.
double findGroupLimit(std::istream &groups, const std::string &root);

/// `512 B`, `1.5 MiB`
std::string formatBytes(double bytes);

} // namespace vmesh
