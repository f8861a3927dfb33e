//===- DeviceCommunicator.cpp - Communication between device buffers ------===//

#include "DeviceCommunicator.h"

#include "../Threads/Mailbox.h"
#include "Hosts.h"

#include <utility>

namespace vmesh::rt::cuda {

static Status checkSameType(const Step &receive, int64_t source, const Step &send) {
  if (receive.fingerprint == send.fingerprint)
    return {};
  return Error{describeWrongType(receive.type.data(), source, send.type.data(), send.site.data())};
}

void DeviceCommunicator::report(const Status &status, std::string_view site) {
  if (!status && !hasFailed())
    fail(std::string(site) + status.getError().message);
}

void DeviceCommunicator::run(const Collective &collective, const void *input, void *output) {
  if (hasFailed())
    return;
  if (getMesh().getGroupSize(collective.axes) == 1)
    return report(queue(collective, input, output), collective.site);
  pursue({.step = Step::of(collective),
          .site = collective.site,
          .collective = &collective,
          .input = static_cast<const std::byte *>(input),
          .output = static_cast<std::byte *>(output)});
}

void DeviceCommunicator::send(const Message &message, const void *data) {
  int64_t target = getMesh().getGroup(getRank(), message.axes)[message.peer];
  pursue({.step = Step::of(Step::Kind::Send, message, target),
          .site = message.site,
          .input = static_cast<const std::byte *>(data)});
}

void DeviceCommunicator::receive(const Message &message, void *data) {
  int64_t source = getMesh().getGroup(getRank(), message.axes)[message.peer];
  Step step = Step::of(Step::Kind::Receive, message, source);
  if (Key key{source, step.axes, step.tag}; letters.contains(key))
    return report(takeLetter(key, step, data), message.site);
  pursue({.step = step, .site = message.site, .output = static_cast<std::byte *>(data)});
}

bool DeviceCommunicator::finish() {
  pursue({});
  if (!letters.empty()) {
    const auto &[key, queue] = *letters.begin();
    const Step &send = queue.front().send;
    report(Error{describeLostMessage(std::get<0>(key), getRank(), send.tag)}, send.getSite());
  }
  return !std::exchange(hasUsedLink, false) || link->isRecordable();
}

void DeviceCommunicator::reset() {
  link->disconnect();
  streams.drain();
  letters.clear();
  staging.clear();
}

void DeviceCommunicator::pursue(Request request) {
  while (!request.isDone && !hasFailed())
    report(playRound(request), request.site);
}

Status DeviceCommunicator::playRound(Request &request) {
  Result<Round> round = Round::hold(host, request.step);
  VMESH_TRY(round);
  if (round->isEveryoneFinished()) {
    request.isDone = true;
    return {};
  }
  bool isReady = request.collective && round->isCollectiveReady(getRank());
  report(isReady ? round->checkAgreement(getRank()) : round->checkProgress(), "");
  VMESH_TRY(checkRunning(host));

  hasUsedLink = true;
  if (round->hasSends())
    VMESH_TRY(deliverMessages(*round, request));
  if (isReady) {
    VMESH_TRY(queue(*request.collective, request.input, request.output));
    request.isDone = true;
  }
  // Loading code and freeing memory wait for the device while they hold a lock of the process. A
  // peer that still had to launch its half of a transfer might then never get to.
  return meetHosts(host);
}

Status DeviceCommunicator::queue(const Collective &collective, const void *input, void *output) {
  return queueCollective({streams, *link, kernels, staging}, getMesh(), getRank(), collective,
                         input, output);
}

/// All the round's messages are one exchange of the whole mesh.
Status DeviceCommunicator::deliverMessages(const Round &round, Request &request) {
  const Step &mine = request.step;
  std::vector<Outgoing> sends;
  std::vector<Incoming> receives;
  std::vector<Access> accesses;
  VMESH_TRY(streams.beginTransfer());
  for (int64_t source = 0; source < getMesh().getNumRanks(); ++source) {
    const Step &step = round.getSteps()[source];
    if (step.kind != Step::Kind::Send || step.peer != getRank())
      continue;
    Result<std::byte *> room = findRoom(source, step, request);
    VMESH_TRY(room);
    accesses.push_back(Access::writing(*room, step.bytes));
    if (source == getRank())
      VMESH_TRY(streams.copy(*room, request.input, step.bytes));
    else if (step.bytes > 0)
      receives.push_back({source, *room, step.bytes});
  }
  if (mine.kind == Step::Kind::Send) {
    accesses.push_back(Access::reading(request.input, mine.bytes));
    if (mine.peer != getRank() && mine.bytes > 0)
      sends.push_back({mine.peer, request.input, mine.bytes});
    request.isDone = true;
  }
  if (getMesh().getNumRanks() > 1)
    VMESH_TRY(link->exchange(getAllAxes(getMesh()), sends, receives));
  return streams.endTransfer(std::move(accesses));
}

/// The buffer of the receive that waits for this message, or else a new letter.
Result<std::byte *> DeviceCommunicator::findRoom(int64_t source, const Step &send,
                                                 Request &request) {
  const Step &mine = request.step;
  Key key{source, send.axes, send.tag};
  if (mine.kind == Step::Kind::Receive && key == Key{mine.peer, mine.axes, mine.tag}) {
    VMESH_TRY(checkSameType(mine, source, send));
    request.isDone = true;
    return request.output;
  }
  Result<Memory> contents = staging.borrow(send.bytes);
  VMESH_TRY(contents);
  letters[key].push_back({send, *contents});
  return contents->get();
}

Status DeviceCommunicator::takeLetter(const Key &key, const Step &receive, void *data) {
  std::deque<Letter> &queue = letters[key];
  Letter letter = std::move(queue.front());
  queue.pop_front();
  if (queue.empty())
    letters.erase(key);
  VMESH_TRY(checkSameType(receive, receive.peer, letter.send));
  VMESH_TRY(streams.beginTransfer());
  VMESH_TRY(streams.copy(data, letter.contents.get(), receive.bytes));
  return streams.endTransfer({Access::writing(data, receive.bytes)});
}

} // namespace vmesh::rt::cuda
