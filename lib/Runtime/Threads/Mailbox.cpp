//===- Mailbox.cpp - The messages that wait for one rank ------------------===//

#include "Mailbox.h"

#include "Rendezvous.h"

namespace vmesh::rt {

Status Mailbox::post(int64_t source, const Message &message, const void *data) {
  Result<Array> copy = Array::allocate(message.type);
  if (!copy)
    return copy.getError();
  std::copy_n(static_cast<const std::byte *>(data), message.type.getByteSize(), copy->data());
  post(source, message, std::move(*copy));
  return {};
}

void Mailbox::post(int64_t source, const Message &message, Array contents) {
  std::lock_guard lock(mutex);
  queues[{source, message.axes, message.tag}].push_back({std::move(contents), message.site});
}

bool Mailbox::has(int64_t source, const Message &message) {
  std::lock_guard lock(mutex);
  return !queues[{source, message.axes, message.tag}].empty();
}

Status Mailbox::take(int64_t source, const Message &message, void *data) {
  std::unique_lock lock(mutex);
  std::deque<Letter> &queue = queues[{source, message.axes, message.tag}];
  Letter letter = std::move(queue.front());
  queue.pop_front();
  lock.unlock();
  if (letter.contents.getType() != message.type)
    return Error{describeWrongType(message.type.str(), source, letter.contents.getType().str(),
                                   letter.site)};
  std::copy_n(letter.contents.data(), message.type.getByteSize(), static_cast<std::byte *>(data));
  return {};
}

Status Mailbox::checkEmpty(int64_t owner) const {
  for (const auto &[key, queue] : queues)
    if (!queue.empty())
      return Error{queue.front().site +
                   describeLostMessage(std::get<0>(key), owner, std::get<2>(key))};
  return {};
}

std::string describeWrongType(const std::string &expected, int64_t source, const std::string &sent,
                              std::string_view sendSite) {
  return "'comm.recv' expects " + expected + ", but rank " + std::to_string(source) + " sent " +
         sent + " at " + describeSite(sendSite);
}

std::string describeLostMessage(int64_t source, int64_t target, int64_t tag) {
  return "'comm.send' from rank " + std::to_string(source) + " to rank " + std::to_string(target) +
         " with tag " + std::to_string(tag) + " is never received";
}

} // namespace vmesh::rt
