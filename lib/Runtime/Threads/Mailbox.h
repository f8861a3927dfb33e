//===- Mailbox.h - The messages that wait for one rank --------------------===//

#pragma once

#include "vmesh/Runtime/Communicator.h"

#include <deque>
#include <map>
#include <mutex>

namespace vmesh::rt {

/// A message is copied in, so that its sender never waits. `source` is a rank of the mesh.
class Mailbox {
public:
  Status post(int64_t source, const Message &message, const void *data);
  void post(int64_t source, const Message &message, Array contents);
  bool has(int64_t source, const Message &message);
  /// Takes the oldest, which `has` must have found. Fails if it has another type.
  Status take(int64_t source, const Message &message, void *data);

  /// These are for between runs.
  Status checkEmpty(int64_t owner) const;
  void clear() { queues.clear(); }

private:
  struct Letter {
    Array contents;
    const char *site;
  };
  /// The source, the axes and the tag.
  using Key = std::tuple<int64_t, AxisSet, int64_t>;

  std::mutex mutex;
  std::map<Key, std::deque<Letter>> queues;
};

std::string describeWrongType(const std::string &expected, int64_t source, const std::string &sent,
                              std::string_view sendSite);
std::string describeLostMessage(int64_t source, int64_t target, int64_t tag);

} // namespace vmesh::rt
