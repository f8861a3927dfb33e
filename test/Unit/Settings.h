//===- Settings.h - How much the seeded tests try -------------------------===//

#pragma once

#include <cstdint>
#include <string>

namespace vmesh::test {

struct Settings {
  uint64_t seed = 0;
  /// How many programs the property test draws.
  uint64_t programs = 0;
  /// Whether `programs` was asked for, and is not the quick default.
  bool isLongRun = false;
  /// The placement tests take no samples.
  bool isExhaustive = false;
  /// LLVM's name for the CPU to generate code for.
  std::string cpu;
  /// `cpu` may have instructions that this one lacks, since something stands in for them.
  bool hasStandIn = false;
  /// Programs are compiled for CUDA, and run on emulated devices.
  bool isEmulated = false;
};

/// A test that changes a setting must put it back.
Settings &getSettings();

} // namespace vmesh::test
