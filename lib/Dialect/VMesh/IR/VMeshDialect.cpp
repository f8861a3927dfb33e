//===- VMeshDialect.cpp - The dialect, and its families of ops ------------===//
//
// The build lists the families, by their .td files, and generates the code that adds each.
//
//===----------------------------------------------------------------------===//

#include "vmesh/Dialect/VMesh/IR/VMeshDialect.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

#include "vmesh/Dialect/VMesh/IR/VMeshDialect.cpp.inc"

namespace vmesh {

#define VMESH_FAMILY(Family) void add##Family(Dialect &dialect);
#include "vmesh/Dialect/VMesh/IR/Families.inc"
#undef VMESH_FAMILY

void VMeshDialect::initialize() {
  registerTypesAndAttributes();
#define VMESH_FAMILY(Family) add##Family(*this);
#include "vmesh/Dialect/VMesh/IR/Families.inc"
#undef VMESH_FAMILY
}

} // namespace vmesh
