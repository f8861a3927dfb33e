/*===- runtime.h - Running compiled vmesh programs from C -------------------===*
 *
 * A world holds the ranks of a mesh that live in this process. An array holds one shard for each of
 * them. A program is a compiled function, which vmesh_call runs on arrays.
 *
 * A function that can fail returns NULL, or an error that the caller frees. Objects may be freed in
 * any order, and freeing NULL does nothing. What a getter returns lives as long as its object.
 * Threads may share objects, and a world runs one call at a time.
 *
 * Where other processes hold some of the ranks, all must make the calls that are marked collective,
 * in the same order. If such a call fails on one, it fails on all.
 *
 *===----------------------------------------------------------------------===*/

#ifndef VMESH_C_RUNTIME_H
#define VMESH_C_RUNTIME_H

#include "vmesh/Base/custom_call.h"

#ifdef __cplusplus
extern "C" {
#endif

/* NOLINTBEGIN(readability-identifier-naming) */

typedef struct vmesh_error vmesh_error;
typedef struct vmesh_world vmesh_world;
typedef struct vmesh_array vmesh_array;
typedef struct vmesh_program vmesh_program;

/* Errors */

const char *vmesh_error_message(const vmesh_error *error);
void vmesh_error_free(vmesh_error *error);

/* Types */

/* Ranks are numbered row-major. A mesh with no axes has one rank. */
typedef struct {
  const int64_t *sizes;
  int32_t num_axes;
} vmesh_mesh;

enum { VMESH_REPLICATE, VMESH_SHARD, VMESH_PARTIAL };
enum { VMESH_SUM, VMESH_AVG, VMESH_MAX, VMESH_MIN, VMESH_PROD };

typedef struct {
  int32_t kind;
  /* The dim of VMESH_SHARD, or the combiner of VMESH_PARTIAL. */
  int32_t value;
} vmesh_placement;

/* A global shape, with one placement for each axis of a mesh. */
typedef struct {
  const int64_t *shape;
  int32_t ndim;
  int32_t element_type;
  vmesh_mesh mesh;
  const vmesh_placement *placements;
} vmesh_type;

/* The bytes of the global array, dense and row-major; or -1 if the type is not valid. */
int64_t vmesh_type_bytes(const vmesh_type *type);

/* Says which elements `rank` holds: along each dim, `sizes` of them from `offsets`. They lie at the
 * front of a row-major buffer of the shape `padded`, which is the same on every rank. Each output
 * has room for ndim numbers, or is NULL. */
vmesh_error *vmesh_type_shard(const vmesh_type *type, int64_t rank, int64_t *offsets,
                              int64_t *sizes, int64_t *padded);

/* Worlds */

enum { VMESH_DEVICE_CPU, VMESH_DEVICE_CUDA };
enum {
  /* All the ranks live in this process. */
  VMESH_RANKS_THREADS = 0,
  /* Each is a process that mpirun started. */
  VMESH_RANKS_MPI = 1,
  /* May be or-ed with either. Without it each CUDA rank needs a GPU of its own, and uses NCCL. */
  VMESH_RANKS_SHARE_GPUS = 2
};

/* Collective. */
vmesh_error *vmesh_world_create(vmesh_mesh mesh, int32_t device, int32_t ranks,
                                vmesh_world **world);
void vmesh_world_free(vmesh_world *world);
vmesh_mesh vmesh_world_mesh(const vmesh_world *world);
int32_t vmesh_world_device(const vmesh_world *world);
/* The ranks that live in this process, in order. */
int64_t vmesh_world_num_local_ranks(const vmesh_world *world);
const int64_t *vmesh_world_local_ranks(const vmesh_world *world);
/* A process that cannot make the next vmesh_call or vmesh_array_assemble calls this in its place.
 * That fails on the others with `message`. Returns the error that they get. */
vmesh_error *vmesh_world_refuse(vmesh_world *world, const char *message);

/* Arrays */

/* The contents are unspecified. */
vmesh_error *vmesh_array_allocate(vmesh_world *world, const vmesh_type *type, vmesh_array **array);

/* Makes an array of the caller's memory: a padded buffer for each local rank, on its device. On the
 * CPU it is aligned to an element, and on CUDA to 16 bytes. `release`, unless it is NULL, is called
 * once with `context` when no array uses the memory any more, or at once if this call fails. */
vmesh_error *vmesh_array_adopt(vmesh_world *world, const vmesh_type *type, void *const *shards,
                               void (*release)(void *context), void *context, vmesh_array **array);
void vmesh_array_free(vmesh_array *array);

const vmesh_type *vmesh_array_type(const vmesh_array *array);
/* The padded buffer of `rank`, on its device; or NULL if the rank is not local. */
void *vmesh_array_shard(const vmesh_array *array, int64_t rank);
/* Copy the padded buffer of a local rank, which has `bytes` bytes, to or from the host. */
vmesh_error *vmesh_array_read_shard(const vmesh_array *array, int64_t rank, void *host,
                                    int64_t bytes);
vmesh_error *vmesh_array_write_shard(vmesh_array *array, int64_t rank, const void *host,
                                     int64_t bytes);

/* Copies the local shards of an array into those of another, of the same world and type. */
vmesh_error *vmesh_array_copy(vmesh_array *target, const vmesh_array *source);

/* Fills the local shards from the global array, which is on the host and has `bytes` bytes. */
vmesh_error *vmesh_array_distribute(vmesh_array *array, const void *global, int64_t bytes);
/* Joins the shards into the global array, and combines partial values. Collective. */
vmesh_error *vmesh_array_assemble(const vmesh_array *array, void *global, int64_t bytes);

/* Programs */

void vmesh_program_free(vmesh_program *program);
vmesh_mesh vmesh_program_mesh(const vmesh_program *program);
int32_t vmesh_program_device(const vmesh_program *program);
int64_t vmesh_program_num_arguments(const vmesh_program *program);
int64_t vmesh_program_num_results(const vmesh_program *program);
/* NULL if there is no such argument or result. */
const vmesh_type *vmesh_program_argument(const vmesh_program *program, int64_t index);
const vmesh_type *vmesh_program_result(const vmesh_program *program, int64_t index);
/* 1 if a call may overwrite the argument, and otherwise 0. */
int32_t vmesh_program_is_donated(const vmesh_program *program, int64_t argument);
/* The donated argument whose memory the result takes, or -1. */
int64_t vmesh_program_donor(const vmesh_program *program, int64_t result);

/* Runs `program`, and returns when the results are ready. Collective.
 *
 * The arrays must be of `world`, and have exactly the program's types. Where `results` holds NULL,
 * a call that succeeds puts a new array, which the caller frees. Where it holds an array, that is
 * filled, so a repeated call needs no new memory. A result with a donor shares that argument's
 * memory from then on. The message of a failure in the program starts with its source location.
 * After one, each element of a donated argument is as it was, or as the function has written it. */
vmesh_error *vmesh_call(vmesh_world *world, const vmesh_program *program,
                        vmesh_array *const *arguments, int64_t num_arguments, vmesh_array **results,
                        int64_t num_results, uint64_t seed);
/* The same, but it fails on all ranks soon after `must_stop` returns nonzero. That is called often,
 * and from several threads at once, so it should only read an atomic flag. */
vmesh_error *vmesh_call_interruptible(vmesh_world *world, const vmesh_program *program,
                                      vmesh_array *const *arguments, int64_t num_arguments,
                                      vmesh_array **results, int64_t num_results, uint64_t seed,
                                      int32_t (*must_stop)(void *context), void *context);

/* NOLINTEND(readability-identifier-naming) */

#ifdef __cplusplus
}
#endif

#endif
