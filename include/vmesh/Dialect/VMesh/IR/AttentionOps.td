//===- AttentionOps.td - Scaled dot-product attention, and its gradient ---===//
//
// In the core form every operand has all its dims, by broadcasts that no target need copy, and
// causality is in `limits`. An op is then a plain function of each query's row, which can be batched
// and split like any other.
//
//===----------------------------------------------------------------------===//

include "vmesh/Dialect/VMesh/IR/VMeshBase.td"

class VMesh_AttentionLikeOp<string mnemonic, dag first> : VMesh_StructuredOp<mnemonic,
    [AttrSizedOperandSegments, AllElementTypesMatch<["query", "key", "value"]>, VMesh_HasCoreForm],
    /*hooks=*/[]> {
  let arguments = !con((ins VMesh_Floats:$query, VMesh_Floats:$key, VMesh_Floats:$value), first,
                       (ins Optional<VMesh_Tensor>:$mask, Optional<VMesh_I64s>:$limits,
                            Optional<VMesh_Keys>:$seeds, OptionalAttr<F64Attr>:$scale,
                            VMesh_Real<"0.0">:$dropout, UnitAttr:$causal));
  string options = [{
    oilist(`mask` $mask | `limits` $limits | `seeds` $seeds | `scale` `=` custom<Real>($scale) |
           `dropout` `=` custom<Real>($dropout) | `causal` $causal)
  }] # functionalType;
  let extraClassDeclaration = [{
    /// What the scores are multiplied by.
    double getFactor();
  }];
}

def VMesh_AttentionOp : VMesh_AttentionLikeOp<"attention", (ins)> {
  let summary = "softmax(query key^T * scale + mask) value";
  let description = [{
    ```mlir
    %y, %peak, %log_total = vmesh.attention %q, %k, %v causal
        : (tensor<8x50x16xf32>, tensor<2x50x16xf32>, tensor<2x50x24xf32>)
        -> (tensor<8x50x24xf32>, tensor<8x50xf32>, tensor<8x50xf32>)
    ```
    The last two dims are the tokens and the width. The dim before them is the heads: with fewer of
    keys than of queries, neighbouring query heads share one. `scale` is `1 / sqrt(width)` by default.

    | Option | Its shape broadcasts to | Meaning |
    |---|---|---|
    | `mask %m` | The scores' | Floats are added. A boolean adds 0 if it is true, and otherwise `-inf`. |
    | `limits %n` | The queries', less the width | A query sees only that many first keys. |
    | `causal` | | Query `i` sees only the first `i + 1` keys. |
    | `seeds %s dropout = p` | The queries', less the width | The weight of key `j` is zero if the top 24 of the `random_bits` of the query's seed at `j` are less than `p * 2^24`. The others are divided by `1 - p`. |

    A key that is not seen has no effect on the weights, whatever it holds. Its value is skipped or
    multiplied by zero, and so should be finite.

    The log of the sum of a row's exponentials is `peak + log_total`, where `peak` is its greatest score.
    They are kept apart since a mask such as -1e30 would swallow the second. A row with no score above
    `-inf` has zeros in all three results.

    Constraints:
    - (C1) The query, the key and the value have one tensor rank, which is at least 2.
    - (C2) Their leading dims agree, but that the keys' heads may divide the queries'.
    - (C3) Keys are as wide as queries, and as many as the values.
    - (C4) The mask, the limits and the seeds broadcast. A mask has booleans, or the element type of the
      queries, or that in which they accumulate.
    - (C5) `dropout` is from 0 up to 1, and there are seeds exactly if it is not 0.
    - (C6) The result has a row as wide as a value for each query, and the other two a number.
    - (C7) The results have the operands' element type, or f32 for f16 and bf16.
  }];
  let results = (outs VMesh_Floats:$result, VMesh_Floats:$peak, VMesh_Floats:$log_total);
  let assemblyFormat = "$query `,` $key `,` $value" # options;
}

def VMesh_AttentionGradOp : VMesh_AttentionLikeOp<"attention_grad",
    (ins VMesh_Floats:$gradient, VMesh_Floats:$peak, VMesh_Floats:$log_total, VMesh_Floats:$delta)> {
  let summary = "The gradients of the query, the key and the value of an `attention`";
  let description = [{
    ```mlir
    %dq, %dk, %dv = vmesh.attention_grad %q, %k, %v, %dy, %peak, %log_total, %delta causal
        : (tensor<50x16xf32>, tensor<70x16xf32>, tensor<70x24xf32>, tensor<50x24xf32>, tensor<50xf32>,
           tensor<50xf32>, tensor<50xf32>) -> (tensor<50x16xf32>, tensor<70x16xf32>, tensor<70x24xf32>)
    ```
    It takes the operands and options of the `attention`, the gradient of its result, its other two
    results, and `delta`, the sum of `gradient * result` along each row. The weights are
    `exp(score - peak - log_total)`, and the gradient of the scores is `weights * (gradient value^T -
    delta)`, with dropout applied to that product.

    Constraints C1 to C5 and C7 are those of `attention`.
    - (C6) The gradient has the shape of that op's result, the next three a number for each query, and
      the results the shapes of the first three operands.
    - (C8) Those four operands have the queries' element type, or that in which they accumulate.
  }];
  let results = (outs VMesh_Floats:$query_grad, VMesh_Floats:$key_grad, VMesh_Floats:$value_grad);
  let assemblyFormat = [{
    $query `,` $key `,` $value `,` $gradient `,` $peak `,` $log_total `,` $delta
  }] # options;
}
