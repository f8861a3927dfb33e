//===- Trial.cpp - Checking one case, and timing it -----------------------===//

#include "Trial.h"

#include "Timing.h"

#include <iomanip>
#include <sstream>

namespace vmesh::kit {

using Arrays = std::vector<Bytes>;

constexpr double kGoal = 0.8;

static Result<Arrays> callOnce(Library &library, const Arrays &arguments, uint64_t seed) {
  Status status = library.setArguments(arguments);
  if (status)
    status = library.call(seed);
  return status ? library.takeResults() : status.getError();
}

/// The later calls are recorded and replayed as a graph, and must give the first one's bits.
static Status checkValues(const Case &trial, Library &library, const Arrays &arguments,
                          const Arrays &expected) {
  Result<Arrays> first = callOnce(library, arguments, trial.seed);
  if (!first)
    return first.getError();
  Status status = trial.compare(*first, expected);
  for (int call = 2; call <= 3 && status; ++call) {
    Result<Arrays> again = callOnce(library, arguments, trial.seed);
    if (!again)
      return again.getError();
    if (*again != *first)
      return Error{"call " + std::to_string(call) + " gives other bits than the first"};
  }
  return status;
}

static Result<Arrays> runOnHost(const Case &trial, const Arrays &arguments) {
  Library host;
  Status status = host.load(trial.folder / "libhost.so");
  if (status)
    status = host.start(0);
  return status ? callOnce(host, arguments, trial.seed) : status.getError();
}

/// `seconds` is the time of a call, times the GPUs that it had.
static Status reportShare(const Case &trial, Card &card, double seconds, std::ostream &out) {
  double best = 0;
  for (const Product &product : trial.products) {
    Result<double> time = card.timeProduct(product);
    if (!time)
      return time.getError();
    best += *time;
  }
  const char *yardstick = "cuBLASLt";
  if (trial.products.empty()) {
    Result<double> copy = card.timeCopy(static_cast<int64_t>(trial.bytes));
    if (!copy)
      return copy.getError();
    double rated = card.getRatedBandwidth();
    best = rated > 0 ? trial.bytes / rated : *copy;
    yardstick = rated > 0 ? "the rated bandwidth" : "a plain copy";
    if (rated > 0)
      out << ", " << 100 * *copy / seconds << "% of a plain copy";
  }
  out << ", " << 100 * best / seconds << "% of " << yardstick << ": "
      << (best / seconds >= kGoal ? "meets" : "MISSES") << " the goal of " << 100 * kGoal << "%";
  return {};
}

static Result<std::string> runWorkload(const Case &trial, Library &library, Card *card) {
  Result<Arrays> arguments = library.makeUpArguments(trial.indexBounds);
  if (!arguments)
    return arguments.getError();
  Result<Arrays> expected = runOnHost(trial, *arguments);
  if (!expected)
    return expected.getError();
  if (Status right = checkValues(trial, library, *arguments, *expected); !right)
    return right.getError();
  Result<double> seconds = timeCalls([&] { return library.call(trial.seed); });
  if (!seconds)
    return seconds.getError();

  std::ostringstream out;
  out << std::fixed << std::setprecision(3) << *seconds * 1e3 << " ms" << std::setprecision(0);
  if (!card)
    return out.str() + " on the CPU";
  int64_t gpus = std::min<int64_t>(library.countRanks(), card->countGpus());
  out << " on " << gpus << " GPU(s)";
  Status reported = reportShare(trial, *card, *seconds * static_cast<double>(gpus), out);
  return reported ? Result<std::string>(out.str()) : reported.getError();
}

Result<std::string> runTrial(const Case &trial, Library &library, Card *card) {
  if (Status started = library.start(card ? card->countGpus() : 0); !started)
    return started.getError();
  if (trial.isWorkload())
    return runWorkload(trial, library, card);
  Status right =
      checkValues(trial, library, trial.readArrays("argument"), trial.readArrays("result"));
  if (!right)
    return right.getError();
  if (!card || library.countRanks() == 1)
    return std::string();
  return std::string(library.countRanks() > card->countGpus() ? "sharing GPUs" : "with NCCL");
}

} // namespace vmesh::kit
