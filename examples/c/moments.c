/* Calls var_mean.mlir, compiled ahead of time. Its four ranks are threads; or, started as
 * `mpirun -n 4 moments mpi`, processes. */

#include "var_mean.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void check(vmesh_error *error) {
  if (!error)
    return;
  fprintf(stderr, "%s\n", vmesh_error_message(error));
  vmesh_error_free(error);
  exit(EXIT_FAILURE);
}

int main(int argc, char **argv) {
  int32_t ranks = argc > 1 && strcmp(argv[1], "mpi") == 0 ? VMESH_RANKS_MPI : VMESH_RANKS_THREADS;
  vmesh_program *program;
  vmesh_world *world;
  check(var_mean_load(&program));
  check(vmesh_world_create(vmesh_program_mesh(program), vmesh_program_device(program), ranks,
                           &world));

  float x[6][10], variances[6], means[6];
  for (int row = 0; row < 6; ++row)
    for (int column = 0; column < 10; ++column)
      x[row][column] = (float)(row * column);

  vmesh_array *argument, *results[var_mean_num_results] = {NULL};
  check(vmesh_array_allocate(world, vmesh_program_argument(program, 0), &argument));
  check(vmesh_array_distribute(argument, x, sizeof x));
  check(vmesh_call(world, program, &argument, 1, results, var_mean_num_results, /*seed=*/0));
  check(vmesh_array_assemble(results[0], variances, sizeof variances));
  check(vmesh_array_assemble(results[1], means, sizeof means));

  /* Every process has the results, and the last prints them. */
  if (vmesh_array_shard(argument, 3))
    for (int row = 0; row < 6; ++row)
      printf("row %d: variance %g, mean %g\n", row, variances[row], means[row]);

  vmesh_array_free(argument);
  vmesh_array_free(results[0]);
  vmesh_array_free(results[1]);
  vmesh_world_free(world);
  vmesh_program_free(program);
  return EXIT_SUCCESS;
}
