//===- Hardware.cpp - The rates that turn work into time ------------------===//

#include "vmesh/Transforms/Placement/Hardware.h"

#include "vmesh/Dialect/VMesh/IR/MeshOps.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/StringSwitch.h"
#include "llvm/Support/FormatVariadic.h"

namespace vmesh {

/// The GPUs' figures are their makers' peaks, dense and in one direction. Their nodes have eight,
/// with a network card for each.
static const std::map<StringRef, Hardware> &getDevices() {
  constexpr double kAll = INFINITY;
  static const std::map<StringRef, Hardware> kDevices = {
      {"cpu", {2e11, 2e11, 1e10, kAll, kAll, kAll, {2e-5, 2e9}, {5e-5, 1e9}}},
      {"a100", {1.95e13, 3.12e14, 2.0e12, 80e9, kAll, 8, {5e-6, 3e11}, {2e-5, 2.5e10}}},
      {"h100", {6.7e13, 9.89e14, 3.35e12, 80e9, kAll, 8, {5e-6, 4.5e11}, {2e-5, 5e10}}},
      {"h200", {6.7e13, 9.89e14, 4.8e12, 141e9, kAll, 8, {5e-6, 4.5e11}, {2e-5, 5e10}}},
      {"b200", {7.5e13, 2.25e15, 7.7e12, 180e9, kAll, 8, {5e-6, 9e11}, {2e-5, 5e10}}},
  };
  return kDevices;
}

static double *findRate(Hardware &hardware, StringRef name) {
  if (auto [axis, rate] = name.rsplit('.'); rate == "latency" || rate == "bandwidth") {
    Hardware::Link &link = hardware.axes.try_emplace(axis.str(), NAN, NAN).first->second;
    return rate == "latency" ? &link.latency : &link.bandwidth;
  }
  return llvm::StringSwitch<double *>(name)
      .Case("flops", &hardware.flops)
      .Case("half-flops", &hardware.halfFlops)
      .Case("memory-bandwidth", &hardware.memoryBandwidth)
      .Case("memory", &hardware.memory)
      .Case("shared-memory", &hardware.sharedMemory)
      .Case("node-size", &hardware.nodeSize)
      .Case("latency", &hardware.node.latency)
      .Case("bandwidth", &hardware.node.bandwidth)
      .Case("network-latency", &hardware.network.latency)
      .Case("network-bandwidth", &hardware.network.bandwidth)
      .Default(nullptr);
}

Result<Hardware> Hardware::parse(StringRef text) {
  Hardware hardware = getDevices().at("cpu");
  for (StringRef item : llvm::split(text, ',')) {
    auto [name, value] = item.trim().rsplit('=');
    if (auto device = getDevices().find(item.trim()); device != getDevices().end()) {
      hardware = device->second;
    } else if (double *rate = findRate(hardware, name)) {
      // Past these, sums of times would overflow or vanish.
      double least = name.ends_with("latency") ? 0 : 1;
      if (value.getAsDouble(*rate) || !(*rate >= least && *rate <= 1e30))
        return Error{
            llvm::formatv("the hardware's {0} must be a number from {1:f0} to 1e30, but is '{2}'",
                          name, least, value)};
      if (name == "node-size" && *rate != std::floor(*rate))
        return Error{"the hardware's node-size must be a whole number, but is " + value.str()};
    } else if (!item.trim().empty()) {
      return Error{
          llvm::formatv("the hardware has no '{0}'; name one of {1}, or set flops, half-flops, "
                        "memory-bandwidth, memory, node-size, latency, bandwidth, network-latency, "
                        "network-bandwidth, AXIS.latency or AXIS.bandwidth",
                        name, llvm::join(llvm::make_first_range(getDevices()), ", "))};
    }
  }
  return hardware;
}

FailureOr<Machine> Machine::get(Operation *function, StringRef text) {
  Result<Hardware> hardware = Hardware::parse(text);
  if (!hardware)
    return emitError(function->getLoc()) << hardware.getError().message;
  Machine machine{*hardware};
  FlatSymbolRefAttr name = findMeshWithin(function);
  MeshOp mesh = name ? lookupMesh(function, name) : nullptr;
  if (!mesh)
    return machine;
  machine.mesh = mesh.getShape();
  int64_t spanned = machine.mesh.getNumRanks();
  for (auto [axis, axisName] : llvm::enumerate(mesh.getAxisNames().getAsValueRange<StringAttr>())) {
    bool isInNode = static_cast<double>(machine.mesh.getNumRanks()) <= hardware->nodeSize ||
                    std::fmod(hardware->nodeSize, spanned) == 0;
    Hardware::Link &link =
        machine.links.emplace_back(isInNode ? hardware->node : hardware->network);
    spanned /= machine.mesh.getAxisSize(axis);
    if (auto given = hardware->axes.extract(axisName.str())) {
      auto [latency, bandwidth] = given.mapped();
      link = {std::isnan(latency) ? link.latency : latency,
              std::isnan(bandwidth) ? link.bandwidth : bandwidth};
    }
  }
  if (!hardware->axes.empty())
    return emitError(function->getLoc())
           << "the hardware has a link for the axis '" << hardware->axes.begin()->first
           << "', but the mesh has " << mesh.getAxisNames();
  return machine;
}

Hardware::Link Machine::getLink(AxisSet axes) const {
  Hardware::Link worst{0, INFINITY};
  for (auto [axis, link] : llvm::enumerate(links))
    if (axes & axisBit(axis))
      worst = {std::max(worst.latency, link.latency), std::min(worst.bandwidth, link.bandwidth)};
  return worst;
}

double Machine::getCapacity() const {
  return std::min(hardware.memory, hardware.sharedMemory / static_cast<double>(mesh.getNumRanks()));
}

Result<int64_t> parseBytes(StringRef text) {
  StringRef number = text;
  double unit = 1, bytes = 0;
  if (number.consume_back("B")) {
    double base = number.consume_back("i") ? 1024 : 1000;
    size_t power =
        number.empty() ? StringRef::npos : StringRef("KMGT").find_insensitive(number.back());
    if (power != StringRef::npos) {
      unit = std::pow(base, power + 1);
      number = number.drop_back();
    }
  }
  if (number.trim().getAsDouble(bytes) || !(bytes * unit >= 1 && bytes * unit < 0x1p62))
    return Error{"memory must be a positive number of bytes under 2^62, such as 4096, or for a "
                 "tool 1.5GiB or 80GB, but is '" +
                 text.str() + "'"};
  return static_cast<int64_t>(bytes * unit);
}

} // namespace vmesh
