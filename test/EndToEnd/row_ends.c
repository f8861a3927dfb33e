/* The body of a custom_call, for test_custom_call.py. It logs each call, so they can be counted. */

#include "vmesh/Base/custom_call.h"

#include <stdio.h>

/* Gives the first and the last element of a vector of f32. */
const char *rowEnds(const vmesh_tensor *operands, int64_t numOperands, const vmesh_tensor *results,
                    int64_t numResults) {
  if (numOperands != 1 || numResults != 2 || operands[0].ndim != 1 ||
      operands[0].element_type != VMESH_F32 || results[0].ndim != 0 || results[1].ndim != 0)
    return "rowEnds takes one vector of f32 and gives two scalars";
  const float *row = operands[0].data;
  fprintf(stderr, "called on %g\n", row[0]);
  if (row[0] < 0)
    return "the row starts below zero";
  *(float *)results[0].data = row[0];
  *(float *)results[1].data = row[operands[0].shape[0] - 1];
  return NULL;
}
