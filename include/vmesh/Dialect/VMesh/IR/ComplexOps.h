//===- ComplexOps.h - Complex numbers and their parts ---------------------===//

#pragma once

#include "vmesh/Dialect/VMesh/IR/VMeshDialect.h"

#define GET_OP_CLASSES
#include "vmesh/Dialect/VMesh/IR/ComplexOps.h.inc"
