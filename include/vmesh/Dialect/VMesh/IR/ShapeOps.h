//===- ShapeOps.h - Ops that rearrange elements ---------------------------===//

#pragma once

#include "vmesh/Dialect/VMesh/IR/VMeshDialect.h"

#define GET_OP_CLASSES
#include "vmesh/Dialect/VMesh/IR/ShapeOps.h.inc"
