//===- KernelBase.td - The kernel dialect, and what its ops share ---------===//

#ifndef VMESH_DIALECT_KERNEL_IR_KERNELBASE_TD
#define VMESH_DIALECT_KERNEL_IR_KERNELBASE_TD

include "vmesh/Dialect/VMesh/IR/VMeshBase.td"

def Kernel_Dialect : Dialect {
  let name = "kernel";
  let cppNamespace = "::vmesh::kernel";
  let summary = "Fused loops and library calls on flat buffers";
  let description = [{
    What the back ends compile. Every buffer is a static, one-dimensional memref, and every index is
    an i64. This dialect is internal: it may change between releases.

    **Rationale.** A nest of loops with scalar code in it can gather, scatter and reduce several times,
    where a `linalg.generic` can do none of these. It says what is parallel, and leaves vectors and
    threads to a back end, so the CPU and the GPU start from the same nest. Flat buffers make a reshape
    free, and leave one kind of address to analyse. A structured kernel takes strides, and regions for
    the elementwise ops around it. [Architecture](../architecture.md#a-kernel-dialect-in-place-of-linalg)
    has the measurements behind the choice.
  }];
  let hasOperationAttrVerify = 1;
  let extraClassDeclaration = [{
    void addStructuredKernels();
  }];
  let dependentDialects = ["::mlir::memref::MemRefDialect", "::vmesh::comm::CommDialect"];
}

def Kernel_Buffer
    : Type<CPred<"::vmesh::kernel::isBuffer($_self)">, "a flat buffer", "::mlir::MemRefType">;
def Kernel_Scalar : Type<CPred<"::vmesh::kernel::isScalar($_self)">, "a scalar">;

class Kernel_Op<string mnemonic, list<Trait> traits = []> : Op<Kernel_Dialect, mnemonic, traits> {
  string operandTypes = " attr-dict `:` type(operands)";
}

#endif
