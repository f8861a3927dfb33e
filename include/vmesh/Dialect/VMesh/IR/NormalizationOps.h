//===- NormalizationOps.h - Softmax and the norms, which work on one row at a time ===//

#pragma once

#include "vmesh/Dialect/VMesh/IR/VMeshDialect.h"

#define GET_OP_CLASSES
#include "vmesh/Dialect/VMesh/IR/NormalizationOps.h.inc"
