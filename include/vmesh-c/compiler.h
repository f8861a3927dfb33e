/*===- compiler.h - Compiling vmesh modules from C --------------------------===*
 *
 * A compiler turns a module's text into an object: plain bytes, which may be stored, and loaded as
 * a program in any process with the same vmesh_compiler_identity.
 *
 * The conventions are those of runtime.h. The library vmesh_compiler holds the functions of both.
 *
 *===----------------------------------------------------------------------===*/

#ifndef VMESH_C_COMPILER_H
#define VMESH_C_COMPILER_H

#include "vmesh-c/runtime.h"

#ifdef __cplusplus
extern "C" {
#endif

/* NOLINTBEGIN(readability-identifier-naming) */

/* Compilers. One thread may use each at a time. */

typedef struct vmesh_compiler vmesh_compiler;

/* Names this build of the library and this machine's CPU. */
const char *vmesh_compiler_identity(void);

/* The bytes of this machine's memory that this process may use. */
double vmesh_machine_memory(void);

/* `text` is copied. `name` is the file name in the locations of its ops. */
vmesh_error *vmesh_compiler_create(const char *text, int64_t size, const char *name,
                                   vmesh_compiler **compiler);
void vmesh_compiler_free(vmesh_compiler *compiler);

/* The options, with the default value first:
 *
 *   entry                 main, or the name of another function
 *   target                cpu, cuda or cuda-emulated
 *   fallback              warn, ignore or error
 *   implicit-replication  false or true
 *   strict-collectives    false or true
 *   keep-order            false or true
 *   architectures         sm_80,sm_90,sm_100, or others that get a cubin
 *   atomic-scatter        false, or true for a GPU to add floats in any order
 *   tf32                  none, or where a GPU may round f32: matmul, convolution or both, with a
 * comma shapes                none, or the arguments' as in 4x8,scalar, for a function that has a
 * `?` memory                the device's, or the most that a rank may hold, as in 4096 or 1.5GiB
 *   takes-least           false, or true for the smallest plan, and no error, if none fits in that
 *   hardware              the target's usual device, or as in h100,flops=1e15 (docs/planning.md)
 *   name                  none; each that is set names the next argument, for reports and errors
 *   plan-only             false, or true for a report and no object
 *   profile               false, or true for a program that leaves marks in its world
 */
vmesh_error *vmesh_compiler_set(vmesh_compiler *compiler, const char *option, const char *value);

/* Makes the output an object. */
vmesh_error *vmesh_compiler_compile(vmesh_compiler *compiler);
/* Makes the output the module's text at a stage: batched, sharded, spmd or llvm. */
vmesh_error *vmesh_compiler_print(vmesh_compiler *compiler, const char *stage);
/* What the compiler is doing, in a few words. Any thread may ask, at any time. */
const char *vmesh_compiler_step(const vmesh_compiler *compiler);

/* These two live until the compiler next runs. */
const char *vmesh_compiler_output(const vmesh_compiler *compiler, int64_t *size);
/* A JSON object. It always has
 *
 *   diagnostics  [{severity, message, file, line, column}], with each note after its subject
 *
 * `needsShapes` is true if the entry has a `?` and no shapes were set. Once there is an object it
 * has
 *
 *   axes         [[name, size]]
 *   customCalls  [name], the functions that the module only declares
 *   explanation  {collectives, fallbacks, routines, bytesPerRank, temporaryBytes, flops, seconds,
 *                placements, text, html}, unless the module came already lowered past one rank's
 * program. The placements have, for each argument and axis, the dim that is split, or -1. steps
 * [{name, location, seconds, collective}], for a profile */
const char *vmesh_compiler_report(const vmesh_compiler *compiler);

/* Programs */

/* Gives the body of the custom call `name`, or NULL. */
typedef vmesh_custom_call (*vmesh_find_body)(void *context, const char *name);

/* `object` holds machine code, and must come from a source that you trust. `find` may be NULL. */
vmesh_error *vmesh_program_load(const char *object, int64_t size, vmesh_find_body find,
                                void *context, vmesh_program **program);

/* Worlds */

/* How this process moves bytes to and from the others, with one process for each rank. Between two
 * of them the n-th send meets the n-th receive, and has its size. One thread at a time calls the
 * functions, though others may meanwhile be in `wait` or `watch` of a receive. They return NULL or
 * a message, which need only last until that thread's next call. */
typedef struct {
  void *context;
  int64_t rank, size;
  /* How many of the processes share this machine's cores. */
  int64_t size_on_machine;
  /* On CUDA, the number of this rank's device. */
  int32_t device;
  /* These begin a transfer, and do not wait for the peer. The memory is valid until `wait` ends. */
  const char *(*send)(void *context, int64_t peer, const void *data, int64_t bytes,
                      void **transfer);
  const char *(*receive)(void *context, int64_t peer, void *data, int64_t bytes, void **transfer);
  /* Called at most once for each transfer. */
  const char *(*wait)(void *context, void *transfer);
  /* Called once for each transfer, last. */
  void (*discard)(void *context, void *transfer);
  /* Called in place of `wait` to hear of a failure while both ranks compute, so it must have no
   * timeout. NULL stands for `wait`. */
  const char *(*watch)(void *context, void *transfer);
} vmesh_wire;

/* Makes a world that runs what was compiled for `target`. If `wire` is NULL its ranks are threads,
 * which on CUDA take the devices in turn. Otherwise the call is collective, and the wire's context
 * must outlive the world and its arrays. */
vmesh_error *vmesh_world_create_for(const char *target, vmesh_mesh mesh, const vmesh_wire *wire,
                                    vmesh_world **world);

/* A framework that uses the same GPUs. Any thread may call its functions, until the last array of
 * the world has been freed. */
typedef struct {
  /* Gives the memory, or NULL if there is no room, and a handle for `release`. */
  void *(*allocate)(int32_t device, int64_t bytes, void **handle);
  void (*release)(void *handle);
  /* The calling thread's CUstream. Calls and copies come after the work on it. */
  void *(*stream)(int32_t device);
} vmesh_framework;

/* The same, but threads start from the device `first_gpu`, and `framework`, unless it is NULL,
 * gives all the memory on a GPU. */
vmesh_error *vmesh_world_create_in(const char *target, vmesh_mesh mesh, const vmesh_wire *wire,
                                   int32_t first_gpu, const vmesh_framework *framework,
                                   vmesh_world **world);
/* The device of a local rank, or -1. */
int32_t vmesh_world_gpu(const vmesh_world *world, int64_t rank);

/* These three texts live until the thread next asks for one. */

/* What did the call of a library that has this title in an explanation: "" if it has not run. */
const char *vmesh_world_routine(const vmesh_world *world, const char *title);
/* Those of this machine's GPUs, as in sm_80,sm_90. */
const char *vmesh_gpu_architectures(void);
/* What the emulated GPUs have done, with a `name: number` on each line. */
const char *vmesh_emulator_counters(void);

/* What a position among the local ranks has noted in the latest call, until the next. Each of the
 * `count` marks is the step that begins, or -1 at the end; the time in nanoseconds; and the bytes
 * that a transport of the host's has moved for the rank so far. */
const int64_t *vmesh_world_marks(const vmesh_world *world, int64_t member, int64_t *count);

/* NOLINTEND(readability-identifier-naming) */

#ifdef __cplusplus
}
#endif

#endif
