/*===- custom_call.h - The C interface of a vmesh.custom_call body ----------===*
 *
 * A custom_call to a function that the module declares but does not define runs the C symbol of
 * that name. Several ranks may call it at the same time.
 *
 *===----------------------------------------------------------------------===*/

#ifndef VMESH_BASE_CUSTOM_CALL_H
#define VMESH_BASE_CUSTOM_CALL_H

#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* clang-format off */
enum {
  VMESH_BOOL, VMESH_I8, VMESH_I16, VMESH_I32, VMESH_I64, VMESH_U8, VMESH_U16, VMESH_U32, VMESH_U64,
  VMESH_F16, VMESH_BF16, VMESH_F32, VMESH_F64, VMESH_C64, VMESH_C128
};
/* clang-format on */

/* A dense, row-major tensor. A boolean is one byte, 0 or 1. A complex number is its real part and
 * then its imaginary part. */
typedef struct {
  void *data;
  const int64_t *shape;
  int32_t ndim;
  int32_t element_type;
} vmesh_tensor;

/* Reads the operands and fills the results. Returns NULL, or a message that stops the run. */
typedef const char *(*vmesh_custom_call)(const vmesh_tensor *operands, int64_t num_operands,
                                         const vmesh_tensor *results, int64_t num_results);

#ifdef __cplusplus
}
#endif

#endif
