//===- Processes.h - This process, and the others that mpirun started -----===//
//
// All the processes take the same steps, and speak through the first. A process that fails goes
// straight to `leave`. So that the others learn of it, they `meet` before they do anything
// together.
//
//===----------------------------------------------------------------------===//

#pragma once

#include "vmesh/Runtime/Wire.h"

#include "llvm/Support/LogicalResult.h"
#include "llvm/Support/raw_ostream.h"

namespace vmesh {

class Processes {
public:
  /// Without this call, the process is alone.
  Status joinMpi();

  bool isAlone() const { return !peers; }
  bool isFirst() const { return getRank() == 0; }
  int64_t getRank() const { return wire ? wire->getRank() : 0; }

  /// Where warnings and errors go. They are printed once, at the next meeting.
  llvm::raw_ostream &errors() {
    return isAlone() ? static_cast<llvm::raw_ostream &>(llvm::errs()) : heldErrors;
  }

  /// Fails if another process has failed.
  llvm::LogicalResult meet() { return agree(llvm::success()); }
  /// Meets, and gives every process the first one's `text`.
  llvm::LogicalResult share(std::string &text);
  /// Returns whether all have succeeded.
  llvm::LogicalResult leave(llvm::LogicalResult own);

  /// After joinMpi.
  Result<std::unique_ptr<rt::Transport>> createTransport(const MeshShape &mesh) const;

private:
  llvm::LogicalResult agree(llvm::LogicalResult own);

  std::shared_ptr<rt::Wire> wire;
  /// All the processes as one axis, since they must talk before the mesh is known.
  std::unique_ptr<rt::Transport> peers;
  std::string heldText;
  llvm::raw_string_ostream heldErrors{heldText};
  bool allKnowOfFailure = false;
};

} // namespace vmesh
