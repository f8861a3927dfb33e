//===- CudaRank.h - A rank that runs on a GPU -----------------------------===//

#pragma once

#include "../Ranks/Rank.h"
#include "DeviceCommunicator.h"
#include "LoadedProgram.h"
#include "Routines/Routines.h"

namespace vmesh::rt::cuda {

/// One thread uses it at a time. The device and the options must outlive it.
class CudaRank : public Rank {
public:
  /// `numLocal` is the number of ranks in this process.
  static Result<std::unique_ptr<CudaRank>> create(Device &device, Communicator &host,
                                                  const CudaOptions &options, bool usesNccl,
                                                  int64_t numLocal);
  CudaRank(const CudaRank &) = delete;
  ~CudaRank() override { endTransfers(); }

  void awaitDevice() override {
    attempt("", [&] { return synchronize(); });
  }

  /// On the thread that asks for the next run, whose work that is to follow.
  Status markCaller();
  /// `buffers`, `seed` and `interrupt` must be set, but for the arena. Returns when the device has
  /// finished, or as soon as any rank has failed.
  void run(const Program &program);
  /// After a failed run, ends whatever it left on the device. All ranks must do so at once.
  void recover();
  /// Once the device is idle, gives a framework back the memory that only a run needs.
  void rest();

  Device &getDevice() const { return streams->getDevice(); }

  /// Does `work` unless the run has failed, and fails the run, or only a recording, with its
  /// error.
  template <typename Work>
  void attempt(const char *site, Work work) {
    if (!isRunning())
      return;
    if (!recording)
      transfers->report(work(), site);
    else if (*recording)
      *recording = work();
  }

  /// The rest are for the entry function of the program that is running.
  LoadedProgram &getProgram() const { return *current; }
  DeviceStatus *getStatus() const { return reinterpret_cast<DeviceStatus *>(status.get()); }
  Status launch(const void *image, const char *kernel, const LaunchHeader &header,
                const uint64_t *parameters);
  Matmuls &getMatmuls() { return matmuls; }
  Routines &getRoutines() { return routines; }
  /// Waits for all that is queued, reports a failed check, and then copies.
  Status synchronize(void *target = nullptr, const void *source = nullptr, int64_t bytes = 0);

private:
  /// Page-locked, since a copy to other memory would block where no failure can be seen.
  struct Pinned {
    DeviceStatus initial, latest;
    std::array<std::byte, 64> value;
  };

  CudaRank(std::unique_ptr<Streams> streams, std::unique_ptr<DeviceCommunicator> transfers,
           Communicator &host, const CudaOptions &options);
  Status initialize();
  Status setAbandoned(bool value);
  void endTransfers();
  Status execute(const Program &program);
  Status prepare(const Program &program);
  Result<RunMode> agreeOnMode();
  Status queueProgram(const Program &program);
  Status record(const Program &program);
  Status queueRead(void *target, const void *source, int64_t bytes);

  Communicator &host;
  const CudaOptions &options;
  std::unique_ptr<Streams> streams;
  std::unique_ptr<DeviceCommunicator> transfers;
  Matmuls matmuls;
  Routines routines;
  Owned<CUevent> callerDone;
  Owned<void *> pinnedMemory;
  Pinned *pinned = nullptr;
  Memory status, arena;
  int64_t arenaBytes = -1;
  std::map<std::weak_ptr<const void>, LoadedProgram, std::owner_less<>> programs;
  LoadedProgram *current = nullptr;
  bool hasSynchronized = false;
  /// While a graph is captured: how that has gone.
  std::optional<Status> recording;
  /// Whether the status on the device may say so.
  bool isAbandoned = false;
};

} // namespace vmesh::rt::cuda
