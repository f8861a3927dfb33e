//===- OrderingOps.h - Ops that depend on the order along a dim -----------===//

#pragma once

#include "vmesh/Dialect/VMesh/IR/VMeshDialect.h"

#define GET_OP_CLASSES
#include "vmesh/Dialect/VMesh/IR/OrderingOps.h.inc"
