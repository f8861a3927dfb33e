//===- LocalOps.h - Per-rank code in a global program ---------------------===//

#pragma once

#include "vmesh/Dialect/VMesh/IR/VMeshDialect.h"

#define GET_OP_CLASSES
#include "vmesh/Dialect/VMesh/IR/LocalOps.h.inc"
