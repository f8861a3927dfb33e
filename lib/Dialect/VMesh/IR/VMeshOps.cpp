//===- VMeshOps.cpp - The generated code of the ops -----------------------===//
//
// This file is slow to compile, so nothing that is written by hand belongs in it.
//
//===----------------------------------------------------------------------===//

#include "OpSupport.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

#include "vmesh/Dialect/VMesh/IR/VMeshDialect.cpp.inc"

#define GET_OP_CLASSES
#include "vmesh/Dialect/VMesh/IR/VMeshOps.cpp.inc"

void vmesh::VMeshDialect::initialize() {
  registerTypesAndAttributes();
  addOperations<
#define GET_OP_LIST
#include "vmesh/Dialect/VMesh/IR/VMeshOps.cpp.inc"
      >();
}
