//===- MatrixOps.h - Factorisations and triangular solves -----------------===//

#pragma once

#include "vmesh/Dialect/VMesh/IR/VMeshDialect.h"

#define GET_OP_CLASSES
#include "vmesh/Dialect/VMesh/IR/MatrixOps.h.inc"
