//===- AttentionOps.h - Scaled dot-product attention, and its gradient ----===//

#pragma once

#include "vmesh/Dialect/VMesh/IR/VMeshDialect.h"

#define GET_OP_CLASSES
#include "vmesh/Dialect/VMesh/IR/AttentionOps.h.inc"
