//===- Rounds.h - How the hosts agree on what the devices do next ---------===//
//
// NCCL hangs on calls that do not match, has no tags, and makes a send wait for its receive. So
// nothing is given to a device until the hosts have agreed on it. In a round, every rank of the
// mesh says what it wants next, and all draw the same conclusions:
//
// - A send always goes ahead. Its target takes it at once, and keeps it if it is not yet wanted.
// - A collective goes ahead when its whole group has come to it.
// - If nothing can go ahead and a rank has not finished, the ranks are deadlocked.
//
// All ranks thus queue their transfers in one order. Hosts wait only for hosts, and the replay of a
// graph has no rounds at all.
//
//===----------------------------------------------------------------------===//

#pragma once

#include "vmesh/Runtime/Communicator.h"

#include <array>

namespace vmesh::rt::cuda {

/// What a rank wants next. It crosses between processes as bytes.
struct Step {
  enum class Kind : int64_t { Finished, Collective, Send, Receive };
  /// A string, of which only the end is kept if it is long.
  using Text = std::array<char, 240>;

  static Step of(const Collective &collective);
  /// `peer` is a rank of the mesh.
  static Step of(Kind kind, const Message &message, int64_t peer);

  /// As the start of an error message.
  std::string getSite() const { return site.data(); }

  Kind kind = Kind::Finished;
  int64_t axes = 0;
  /// Of a message.
  int64_t peer = 0, tag = 0, bytes = 0;
  /// All that the members of a collective must agree on, or the type of a message.
  uint64_t fingerprint = 0;
  Text site{}, type{};
};

class Round {
public:
  /// Every rank of the mesh takes part. Fails if the run has.
  static Result<Round> hold(Communicator &host, const Step &mine);

  std::span<const Step> getSteps() const { return steps; }
  bool isEveryoneFinished() const;
  bool hasSends() const;
  bool isCollectiveReady(int64_t rank) const;

  /// These give whole messages, with their sites.
  Status checkProgress() const;
  Status checkAgreement(int64_t rank) const;

private:
  const MeshShape *mesh = nullptr;
  std::vector<Step> steps;
};

} // namespace vmesh::rt::cuda
