//===- FourierOps.h - The discrete Fourier transform ----------------------===//

#pragma once

#include "vmesh/Dialect/VMesh/IR/VMeshDialect.h"

#define GET_OP_CLASSES
#include "vmesh/Dialect/VMesh/IR/FourierOps.h.inc"
