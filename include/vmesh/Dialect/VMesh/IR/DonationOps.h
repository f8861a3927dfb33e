//===- DonationOps.h - What a function writes to its arguments ------------===//

#pragma once

#include "vmesh/Dialect/VMesh/IR/VMeshDialect.h"

#define GET_OP_CLASSES
#include "vmesh/Dialect/VMesh/IR/DonationOps.h.inc"
