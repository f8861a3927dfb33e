//===- PlacementOps.h - Constraints on placement --------------------------===//

#pragma once

#include "vmesh/Dialect/VMesh/IR/VMeshDialect.h"

#define GET_OP_CLASSES
#include "vmesh/Dialect/VMesh/IR/PlacementOps.h.inc"
