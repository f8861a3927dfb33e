//===- CommOps.td - Communication between ranks ---------------------------===//

include "vmesh/Dialect/VMesh/IR/VMeshBase.td"

def Comm_Dialect : Dialect {
  let name = "comm";
  let cppNamespace = "::vmesh::comm";
  let summary = "Communication between the ranks of a mesh";
  let description = [{
    The ops that involve other ranks. They stand in a `vmesh.local_map`, on its axes, or in one
    rank's program. `@mesh[dp, tp]` names a group: the ranks that differ from this one only along
    those axes, which are listed in mesh order. Members are numbered row-major.

    Ops that move data have effects, and keep their order. Under vmap each moves the whole batch in
    one message. Once its `local_map` is opened, an op lists that map's axes in `local_axes`.

    **Rationale.** Users' per-rank code and the partitioner's output are the same ops, so both are
    explained, checked and lowered once. Upstream's `mpi` dialect works on buffers and names a library,
    where these work on tensors and name mesh axes, which lets vmap batch them and any transport carry
    them. There are no requests to wait on: a send never blocks, and overlap is the runtime's business.
  }];
  let dependentDialects = ["::vmesh::VMeshDialect"];
}

def Comm_CollectiveOpInterface : OpInterface<"CollectiveOpInterface"> {
  let cppNamespace = "::vmesh::comm";
  let description = "An op in which every member of a group gives one tensor and gets one.";
  let methods = [
    InterfaceMethod<"What it does with the tensors.", "::vmesh::comm::Exchange", "getExchange">,
  ];
}

def Comm_Member : AnyTypeOf<[Index, VMesh_I64s], "an index or a tensor<i64>">;
defvar Comm_Effects = MemoryEffects<[MemRead, MemWrite]>;

class Comm_Op<string mnemonic, dag parameters, list<Trait> traits, list<string> hooks = []>
    : Op<Comm_Dialect, mnemonic, traits # [VMesh_GroupOpInterface, VMesh_Signature<hooks>]> {
  let arguments = !con(parameters, (ins FlatSymbolRefAttr:$mesh, StrArrayAttr:$axes,
                                        OptionalAttr<StrArrayAttr>:$local_axes));
  string group = " $mesh `` custom<Axes>($axes) ";
  let hasVerifier = 1;
}

class Comm_QueryOp<string mnemonic, string text>
    : Comm_Op<mnemonic, (ins), [Pure, VMesh_Elemental]> {
  let summary = text;
  let description = "The result is an `index`, or with `: tensor<i64>` after the op, a tensor.";
  let results = (outs Comm_Member:$result);
  let assemblyFormat = group # "attr-dict `` custom<MemberType>(type($result))";
}

def Comm_RankOp : Comm_QueryOp<"rank", "This rank's number in the group: `comm.rank @mesh[tp]`">;
def Comm_SizeOp : Comm_QueryOp<"size", "The number of ranks in the group: `comm.size @mesh[tp]`">;

class Comm_CollectiveOp<string mnemonic, dag parameters>
    : Comm_Op<mnemonic, !con((ins VMesh_Tensor:$input), parameters,
                             (ins OptionalAttr<StrAttr>:$reason)),
              [Comm_Effects, VMesh_ValidTensors, SameOperandsAndResultElementType, VMesh_InfersSizes,
               DeclareOpInterfaceMethods<Comm_CollectiveOpInterface>], ["rebuild"]> {
  let results = (outs VMesh_Tensor:$result);
  string inputOn = " $input `on`" # group;
  string functionalType = " attr-dict `:` functional-type(operands, results)";
  string oneType = " attr-dict `:` custom<ElementwiseType>(type($result), type($input))";
  let extraClassDefinition = [{
    ::llvm::LogicalResult $cppClass::verify() { return verifyCollective(*this); }
    Signature $cppClass::getSignature() { return describeCollective(*this); }
    void $cppClass::inferSizes(SizeInference &sizes) { inferCollectiveSizes(*this, sizes); }
    ::llvm::SmallVector<::mlir::Value> $cppClass::rebuild(const Batch &batch) {
      return rebuildCollective(*this, batch);
    }
  }];
}

def Comm_AllReduceOp : Comm_CollectiveOp<"all_reduce", (ins VMesh_CombinerAttr:$combiner)> {
  let summary = "Gives every member the combination of all inputs";
  let description = [{
    ```mlir
    %sum = comm.all_reduce sum %x on @mesh[tp] : tensor<4x6xf32>
    ```
  }];
  let assemblyFormat = "custom<Combiner>($combiner)" # inputOn # oneType;
}

def Comm_AllGatherOp : Comm_CollectiveOp<"all_gather", (ins VMesh_Int:$dim)> {
  let summary = "Gives every member all inputs, joined along a dim";
  let description = [{
    ```mlir
    %all = comm.all_gather %x on @mesh[tp] dim = 0 : (tensor<4x6xf32>) -> tensor<8x6xf32>
    ```
  }];
  let assemblyFormat = inputOn # "`dim` `=` $dim" # functionalType;
}

def Comm_ReduceScatterOp
    : Comm_CollectiveOp<"reduce_scatter", (ins VMesh_CombinerAttr:$combiner, VMesh_Int:$dim)> {
  let summary = "Combines all inputs, and gives every member its block along a dim";
  let description = [{
    ```mlir
    %mine = comm.reduce_scatter sum %x on @mesh[tp] dim = 0 : (tensor<4x6xf32>) -> tensor<2x6xf32>
    ```
  }];
  let assemblyFormat = "custom<Combiner>($combiner)" # inputOn # "`dim` `=` $dim" # functionalType;
}

def Comm_AllToAllOp
    : Comm_CollectiveOp<"all_to_all", (ins VMesh_Int:$split_dim, VMesh_Int:$concat_dim)> {
  let summary = "Gives every member its block of each input, joined along another dim";
  let description = [{
    ```mlir
    %y = comm.all_to_all %x on @mesh[tp] split_dim = 0 concat_dim = 1
        : (tensor<4x6xf32>) -> tensor<2x12xf32>
    ```
  }];
  let assemblyFormat = inputOn # "`split_dim` `=` $split_dim `concat_dim` `=` $concat_dim"
                       # functionalType;
}

def Comm_BroadcastOp : Comm_CollectiveOp<"broadcast", (ins VMesh_Int:$root)> {
  let summary = "Gives every member the input of one";
  let description = [{
    ```mlir
    %first = comm.broadcast %x on @mesh[tp] root = 0 : tensor<4x6xf32>
    ```
  }];
  let assemblyFormat = inputOn # "`root` `=` $root" # oneType;
}

def Comm_PermuteOp : Comm_CollectiveOp<"permute", (ins VMesh_Int:$shift)> {
  let summary = "Passes each member's input to the member `shift` places on, round a ring";
  let description = [{
    ```mlir
    %previous = comm.permute %x on @mesh[tp] shift = 1 : tensor<4x6xf32>
    ```
  }];
  let assemblyFormat = inputOn # "`shift` `=` $shift" # oneType;
}

def Comm_SendOp : Comm_Op<"send", (ins VMesh_Tensor:$input, Comm_Member:$peer, VMesh_Int:$tag),
                          [Comm_Effects]> {
  let summary = "Sends a tensor to one member";
  let description = [{
    ```mlir
    comm.send %x to %next on @mesh[tp] tag = 0 : tensor<4xf32>
    ```
    A send does not wait for its receive, so a ring in which all send first cannot deadlock. Messages
    between two members with the same axes and tag arrive in order. It is an error if a peer is not a
    member, if a message has another type than its receive, or if it is never received. Under vmap
    the peer must be the same for every example.
  }];
  let assemblyFormat = "$input `to` $peer `` custom<MemberType>(type($peer)) `on`" # group
                       # "`tag` `=` $tag attr-dict `:` type($input)";
}

def Comm_RecvOp : Comm_Op<"recv", (ins Comm_Member:$peer, VMesh_Int:$tag), [Comm_Effects]> {
  let summary = "Waits for a tensor from one member";
  let description = [{
    ```mlir
    %x = comm.recv from %previous on @mesh[tp] tag = 0 : tensor<4xf32>
    ```
  }];
  let results = (outs VMesh_Tensor:$result);
  let assemblyFormat = "`from` $peer `` custom<MemberType>(type($peer)) `on`" # group
                       # "`tag` `=` $tag attr-dict `:` type($result)";
}

def Comm_BarrierOp : Comm_Op<"barrier", (ins), [Comm_Effects]> {
  let summary = "Waits until every member has come: `comm.barrier on @mesh[tp]`";
  let assemblyFormat = "`on`" # group # "attr-dict";
  let hasVerifier = 0;
}
