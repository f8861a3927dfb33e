//===- Options.h - What the user may ask of a pipeline --------------------===//

#pragma once

#include <cstdint>
#include <string>

namespace vmesh {

struct SpmdOptions {
  bool implicitReplication = false;
  /// warn, ignore or error.
  std::string fallback = "warn";
  bool strictCollectives = false;
  /// Compute each sum of products as it is written, and not in the cheapest order.
  bool keepOrder = false;
  /// The most that a rank may hold, as parseBytes reads it. If it is empty the device's memory is
  /// aimed at, and no error says that it was missed.
  std::string memory;
  /// What Hardware::parse reads, after the name of the target's usual device.
  std::string hardware;
  bool isForGpu = false;
  /// Which structured ops get the target's own kernels: auto, always or never.
  std::string kernels = "auto";
  /// Lets a scatter on a GPU add floats in any order, so that its bits may differ from run to run.
  bool atomicScatter = false;
  /// If no plan fits in `memory`, take the smallest as the pipeline's result, with no error.
  bool takesLeast = false;

  std::string getHardware() const { return (isForGpu ? "h100," : "cpu,") + hardware; }
};

/// How far a source module is taken.
enum class Stage : uint8_t { Checked, Core, Batched, Sharded, PerRank };

} // namespace vmesh
