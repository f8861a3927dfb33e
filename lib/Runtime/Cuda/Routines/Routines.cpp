//===- Routines.cpp - Structured ops by NVIDIA's libraries, where they will ===//

#include "Routines.h"

#include <algorithm>

namespace vmesh::rt::cuda {

constexpr const char *kWithout = "VMESH_CUDA_WITHOUT";

static std::string toListed(std::string_view names) {
  std::string listed = ",";
  for (unsigned char letter : names)
    if (letter != ' ')
      listed += static_cast<char>(std::tolower(letter));
  return listed + ",";
}

Routines::Routines(Streams &streams, Matmuls &matmuls, const CudaPlatform &platform)
    : streams(streams), matmuls(matmuls), platform(platform) {
  if (const char *names = std::getenv(kWithout))
    without = toListed(names);
}

Result<bool> Routines::run(const char *name, const RoutineHeader &header, void *const *buffers) {
  RoutineCall call{name, {}, static_cast<size_t>(header.numOperands)};
  const auto *words = reinterpret_cast<const int64_t *>(&header + 1);
  for (int64_t i = 0; i < header.numOptions; ++i)
    call.options.push_back(std::bit_cast<double>(*words++));
  std::vector<Access> accesses;
  accesses.reserve(header.numOperands + header.numResults);
  for (int64_t i = 0; i < header.numOperands + header.numResults; ++i)
    accesses.push_back({toAddress(buffers[i]),
                        call.tensors.emplace_back(takeType(words)).getByteSize(),
                        i >= header.numOperands});

  auto [entry, isNew] = plans.try_emplace(
      {name, {reinterpret_cast<const int64_t *>(&header), words}}, Planned{std::move(call)});
  Planned &planned = entry->second;
  if (isNew)
    note(planned, prepare(planned, {header.allowsTf32 != 0, header.allowsAnyOrder != 0}));
  if (planned.isRefused)
    return false;
  VMESH_TRY(reserveWorkspace(planned));
  VMESH_TRY(streams.beginKernel(accesses));
  unrecordable += !planned.plan.isRecordable;
  Status queued = planned.plan.queue(buffers, planned.workspace.get());
  if (std::exchange(planned.hasBeenTried, true))
    VMESH_TRY(queued);
  // Some refusals come only now. If the device has failed, the next launch will say so.
  if (!queued)
    note(planned, queued);
  return !planned.isRefused;
}

Status Routines::prepare(Planned &planned, Leeway leeway) {
  const RoutineForm *form = planned.call.findForm();
  if (!form)
    return Error{"this runtime does not know the call"};
  return moveInto(planned.plan, plan(planned.call, form->library, leeway));
}

Status Routines::reserveWorkspace(Planned &planned) {
  if (planned.workspace)
    return {};
  if (int64_t wanted = planned.plan.workspaceBytes; wanted > workspaceBytes) {
    // The old ones stay, and so must add up to little.
    if (wanted < 2 * workspaceBytes &&
        moveInto(workspace, streams.getDevice().allocate(2 * workspaceBytes)))
      wanted = 2 * workspaceBytes;
    else
      VMESH_TRY(moveInto(workspace, streams.getDevice().allocate(wanted)));
    workspaceBytes = wanted;
  }
  planned.workspace = workspace;
  return {};
}

Result<RoutinePlan> Routines::plan(const RoutineCall &call, std::string_view library,
                                   Leeway leeway) {
  // cuBLAS is opened with cuSOLVER.
  if (without.find(toListed(library == "cuBLAS" ? "cuSOLVER" : library)) != std::string::npos)
    return Error{std::string(kWithout) + " rules out " + std::string(library)};
  if (platform.standIn)
    return platform.standIn(call, streams.getKernelStream());
  if (library == "cuBLASLt")
    return planLinear(call, leeway);
  auto open = library == "cuDNN" ? openDnn : library == "cuFFT" ? openFft : openSolver;
  if (!libraries.contains(open))
    libraries.emplace(open, open(streams.getDevice(), streams.getKernelStream(), platform));
  OpenedLibrary &opened = libraries.at(open);
  VMESH_TRY(opened);
  return (*opened)->plan(call, leeway);
}

RoutinePlan Routines::planLinear(const RoutineCall &call, Leeway leeway) {
  auto type = static_cast<int64_t>(call.tensors[0].element);
  int64_t rows = call.tensors[0].shape[0], depth = call.tensors[0].shape[1];
  int64_t columns = call.tensors[2].shape[0];
  bool isDepthFirst = call.options[0] != 0, hasGelu = call.options[1] != 0;
  MatmulHeader header{.inputType = type,
                      .outputType = type,
                      .batch = 1,
                      .rows = rows,
                      .columns = columns,
                      .depth = depth,
                      .lhsRowStride = depth,
                      .lhsDepthStride = 1,
                      .rhsDepthStride = isDepthFirst ? columns : 1,
                      .rhsColumnStride = isDepthFirst ? 1 : depth};
  return {[=, this](void *const *buffers, void *) {
    return matmuls.multiply(header, buffers[0], buffers[1], buffers[3],
                            {leeway.allowsTf32, buffers[2], hasGelu});
  }};
}

void Routines::note(Planned &planned, const Status &outcome) {
  planned.isRefused = !outcome;
  std::lock_guard lock(outcomesMutex);
  outcomes[planned.call.getTitle()] =
      outcome
          ? std::string(planned.call.findForm()->library) + (platform.standIn ? "'s stand-in" : "")
          : "generated code, since " + outcome.getError().message;
}

std::string Routines::describe(const std::string &title) const {
  std::lock_guard lock(outcomesMutex);
  auto found = outcomes.find(title);
  return found == outcomes.end() ? "" : found->second;
}

} // namespace vmesh::rt::cuda
