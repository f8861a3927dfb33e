//===- BytecodeVersion.h - The version of a dialect in bytecode -----------===//

#pragma once

#include "mlir/Bytecode/BytecodeImplementation.h"
#include "mlir/IR/Dialect.h"

namespace vmesh {

/// Bytecode stores an op's attributes by position. So when a released op gains or loses one, raise
/// its dialect's version, and read the old layout in the op's `readProperties`.
template <uint64_t Current>
struct BytecodeVersion : mlir::BytecodeDialectInterface {
  explicit BytecodeVersion(mlir::Dialect *dialect) : BytecodeDialectInterface(dialect) {}

  struct Version : mlir::DialectVersion {
    uint64_t number = 0;
  };

  void writeVersion(mlir::DialectBytecodeWriter &writer) const override {
    writer.writeVarInt(Current);
  }

  std::unique_ptr<mlir::DialectVersion>
  readVersion(mlir::DialectBytecodeReader &reader) const override {
    auto version = std::make_unique<Version>();
    if (mlir::failed(reader.readVarInt(version->number)))
      return nullptr;
    if (version->number <= Current)
      return version;
    reader.emitError() << "the file has version " << version->number << " of the '"
                       << getDialect()->getNamespace() << "' dialect, and this vmesh reads up to "
                       << Current << "; use a newer vmesh";
    return nullptr;
  }
};

} // namespace vmesh
