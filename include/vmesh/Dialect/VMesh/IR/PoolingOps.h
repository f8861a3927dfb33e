//===- PoolingOps.h - Combining the windows of an image -------------------===//

#pragma once

#include "vmesh/Dialect/VMesh/IR/VMeshDialect.h"

#define GET_OP_CLASSES
#include "vmesh/Dialect/VMesh/IR/PoolingOps.h.inc"
