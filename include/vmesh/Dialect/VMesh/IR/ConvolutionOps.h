//===- ConvolutionOps.h - Products with a window that slides over an image ===//

#pragma once

#include "vmesh/Dialect/VMesh/IR/Einsum.h"
#include "vmesh/Dialect/VMesh/IR/Sliding.h"

#define GET_OP_CLASSES
#include "vmesh/Dialect/VMesh/IR/ConvolutionOps.h.inc"
