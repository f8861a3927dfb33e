//===- MpiWire.cpp - A wire over MPI --------------------------------------===//

#include "Plugin.h"

#include <array>
#include <cstdlib>
#include <mpi.h>
#include <sched.h>
#include <unistd.h>

namespace vmesh::rt {

static Status check(int code) {
  if (code == MPI_SUCCESS)
    return {};
  std::array<char, MPI_MAX_ERROR_STRING> text{};
  int length = 0;
  MPI_Error_string(code, text.data(), &length);
  return Error{"MPI failed: " + std::string(text.data(), length)};
}

static bool isFinalized() {
  int finalized = 0;
  MPI_Finalized(&finalized);
  return finalized;
}

namespace {

struct MpiTransfer final : Wire::Transfer {
  ~MpiTransfer() override {
    if (request == MPI_REQUEST_NULL || isFinalized())
      return;
    MPI_Cancel(&request);
    MPI_Request_free(&request);
  }

  bool isDone() override {
    int done = 0;
    if (code == MPI_SUCCESS)
      code = MPI_Test(&request, &done, MPI_STATUS_IGNORE);
    return done || code != MPI_SUCCESS;
  }

  Status wait() override {
    return check(code == MPI_SUCCESS ? MPI_Wait(&request, MPI_STATUS_IGNORE) : code);
  }

  MPI_Request request = MPI_REQUEST_NULL;
  int code = MPI_SUCCESS;
};

class MpiWire final : public Wire {
public:
  ~MpiWire() override {
    if (comm != MPI_COMM_NULL && !isFinalized())
      MPI_Comm_free(&comm);
  }

  Status connect() {
    if (Status copied = check(MPI_Comm_dup(MPI_COMM_WORLD, &comm)); !copied)
      return copied;
    MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN);
    MPI_Comm_rank(comm, &rank);
    MPI_Comm_size(comm, &size);
    MPI_Comm machine = MPI_COMM_NULL;
    Status status =
        check(MPI_Comm_split_type(comm, MPI_COMM_TYPE_SHARED, rank, MPI_INFO_NULL, &machine));
    if (status) {
      status = countNeighbours(machine);
      MPI_Comm_free(&machine);
    }
    return status;
  }

  int64_t getRank() const override { return rank; }
  int64_t getSize() const override { return size; }
  int64_t countRanksOnMachine() const override { return onMachine; }
  int64_t countRanksOnCores() const override { return onCores; }
  /// Far below what an int can count, so that a long transfer shows its progress as it goes.
  int64_t getMaxBytes() const override { return int64_t{8} << 20; }
  bool canPoll() const override { return true; }

  Result<std::unique_ptr<Transfer>> send(int64_t peer, const void *data, int64_t bytes) override {
    return begin(MPI_Isend, peer, data, bytes);
  }

  Result<std::unique_ptr<Transfer>> receive(int64_t peer, void *data, int64_t bytes) override {
    return begin(MPI_Irecv, peer, data, bytes);
  }

private:
  Result<std::unique_ptr<Transfer>> begin(auto function, int64_t peer, auto *data, int64_t bytes) {
    if (isFinalized())
      return Error{"MPI has been finalized"};
    auto transfer = std::make_unique<MpiTransfer>();
    transfer->code = function(data, static_cast<int>(bytes), MPI_BYTE, static_cast<int>(peer),
                              /*tag=*/0, comm, &transfer->request);
    return std::unique_ptr<Transfer>(std::move(transfer));
  }

  /// mpirun may have given each process cores of its own, or some may share theirs.
  Status countNeighbours(MPI_Comm machine) {
    MPI_Comm_size(machine, &onMachine);
    cpu_set_t mine{};
    sched_getaffinity(0, sizeof mine, &mine);
    std::vector<cpu_set_t> all(onMachine);
    Status gathered = check(
        MPI_Allgather(&mine, sizeof mine, MPI_BYTE, all.data(), sizeof mine, MPI_BYTE, machine));
    for (cpu_set_t &theirs : all) {
      CPU_AND(&theirs, &theirs, &mine);
      onCores += CPU_COUNT(&theirs) > 0 || CPU_COUNT(&mine) == 0;
    }
    return gathered;
  }

  MPI_Comm comm = MPI_COMM_NULL;
  int rank = 0, size = 1, onMachine = 1, onCores = 0;
};

} // namespace

static Status startMpi() {
  if (isFinalized())
    return Error{"MPI has been finalized, and cannot start again"};
  int started = 0, level = 0;
  MPI_Initialized(&started);
  if (started)
    return {};
  if (Status status = check(MPI_Init_thread(nullptr, nullptr, MPI_THREAD_SERIALIZED, &level));
      !status)
    return status;
  static const pid_t starter = getpid();
  // MPI_Finalize waits for the other processes, which may be waiting for this one. A process that
  // fails skips it, and mpirun then ends them.
  on_exit(
      [](int status, void *) {
        if (status == 0 && getpid() == starter && !isFinalized())
          MPI_Finalize();
      },
      nullptr);
  return {};
}

static Result<std::shared_ptr<Wire>> openWire() {
  if (Status started = startMpi(); !started)
    return started.getError();
  auto wire = std::make_shared<MpiWire>();
  if (Status connected = wire->connect(); !connected)
    return connected.getError();
  return std::shared_ptr<Wire>(wire);
}

} // namespace vmesh::rt

bool vmesh_mpi_open(const char *release, vmesh::Result<std::shared_ptr<vmesh::rt::Wire>> *wire) {
  if (std::string_view(release) != VMESH_RELEASE)
    return false;
  *wire = vmesh::rt::openWire();
  return true;
}
