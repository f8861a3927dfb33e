/* The custom call that drawn programs may make, for their libraries. */

#include "vmesh-c/runtime.h"

#include <string.h>

/* Reverses the order of a tensor's elements. */
const char *reverse(const vmesh_tensor *operands, int64_t numOperands, const vmesh_tensor *results,
                    int64_t numResults) {
  vmesh_type scalar = {.element_type = operands->element_type};
  int64_t width = vmesh_type_bytes(&scalar), count = 1;
  for (int32_t dim = 0; dim < operands->ndim; ++dim)
    count *= operands->shape[dim];
  for (int64_t i = 0; i < count; ++i)
    memcpy((char *)results->data + i * width, (char *)operands->data + (count - 1 - i) * width,
           width);
  return NULL;
}
