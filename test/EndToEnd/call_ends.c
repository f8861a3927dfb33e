/* Calls a compiled library twice, for test_compile.py. The first call fails in its custom call. */

#include "ends.h"

#include <stdio.h>

int main(void) {
  float x[15] = {-1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15}, last[5];
  vmesh_program *program;
  vmesh_world *world;
  vmesh_array *argument, *results[ends_num_results] = {NULL};
  if (ends_load(&program) ||
      vmesh_world_create(vmesh_program_mesh(program), VMESH_DEVICE_CPU, VMESH_RANKS_THREADS,
                         &world) ||
      vmesh_array_allocate(world, vmesh_program_argument(program, 0), &argument) ||
      vmesh_array_distribute(argument, x, sizeof x))
    return 1;
  puts(vmesh_error_message(vmesh_call(world, program, &argument, 1, results, 2, 0)));

  x[0] = 1;
  if (vmesh_array_distribute(argument, x, sizeof x) ||
      vmesh_call(world, program, &argument, 1, results, 2, 0) ||
      vmesh_array_assemble(results[1], last, sizeof last))
    return 1;
  printf("%g %g %g %g %g\n", last[0], last[1], last[2], last[3], last[4]);
  return 0;
}
