/* The body of a custom_call, for test_mpi.py, which needs to know each rank's process. */

#include "vmesh/Base/custom_call.h"

#include <stdio.h>
#include <unistd.h>

/* Passes one f32 through, and prints it beside the process's id. */
const char *announce(const vmesh_tensor *operands, int64_t numOperands, const vmesh_tensor *results,
                     int64_t numResults) {
  float value = *(const float *)operands[0].data;
  *(float *)results[0].data = value;
  printf("%g %d\n", value, getpid());
  fflush(stdout);
  return NULL;
}
