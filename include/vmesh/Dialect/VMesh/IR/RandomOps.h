//===- RandomOps.h - Keys, initialisers and dropout -----------------------===//

#pragma once

#include "vmesh/Dialect/VMesh/IR/FactoryOps.h"

#define GET_OP_CLASSES
#include "vmesh/Dialect/VMesh/IR/RandomOps.h.inc"
