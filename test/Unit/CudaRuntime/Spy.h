//===- Spy.h - The emulated libraries, with a record of what is asked of them -===//

#pragma once

#include "vmesh/Runtime/CudaWorld.h"

namespace vmesh::test {

/// One may live at a time. Functions go by their names in the source, without `_v2`.
class Spy {
public:
  explicit Spy(int numDevices, int64_t bytesPerDevice = int64_t{1} << 28);
  ~Spy();

  rt::CudaOptions getOptions(rt::CudaComm comm = rt::CudaComm::Nccl) const;

  /// Of all threads, since the last `resetCounts`.
  int64_t count(const std::string &function) const;
  void resetCounts();
  /// What this thread has called since it last asked.
  static std::vector<std::string> takeCalls();

  /// The next call of `function`, on any thread, does nothing and returns `code`.
  void failOnce(const std::string &function, int code);
  /// `library` is not installed.
  void remove(rt::CudaLibrary library);

  struct State;

private:
  std::unique_ptr<State> state;
};

} // namespace vmesh::test
