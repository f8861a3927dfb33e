// RUN: vmesh-opt %s --vmesh-import --verify-diagnostics

func.func @odd_width(%x: i4) {
  // expected-error @+1 {{has elements of type 'i4'}}
  %y = arith.addi %x, %x : i4
  return
}

func.func @bitcast(%x: f32) {
  // expected-error @+1 {{vmesh cannot see the bits of a float}}
  %y = arith.bitcast %x : f32 to i32
  return
}

func.func @rounding(%x: f32) {
  // expected-error @+1 {{with this rounding mode; leave it out}}
  %y = arith.truncf %x upward : f32 to f16
  return
}

func.func @fma(%x: f64) {
  // expected-error @+1 {{for f64; write arith.mulf and arith.addf}}
  %y = math.fma %x, %x, %x : f64
  return
}

func.func @elided() {
  // expected-error @+1 {{without its elements; write them as dense<...>}}
  %x = arith.constant dense_resource<__elided__> : tensor<4xf32>
  return
}

func.func @computed_fill(%x: tensor<4xindex>) {
  // expected-error @+1 {{with a value that its region computes}}
  %y = tensor.pad %x low[1] high[1] {
  ^bb0(%i: index):
    tensor.yield %i : index
  } : tensor<4xindex> to tensor<6xindex>
  return
}

func.func @computed_amount(%x: tensor<4xindex>, %n: index) {
  // expected-error @+1 {{with computed amounts}}
  %y = tensor.pad %x low[%n] high[1] {
  ^bb0(%i: index):
    tensor.yield %n : index
  } : tensor<4xindex> to tensor<6xindex>
  return
}

func.func @combiner(%x: tensor<4xf32>, %init: tensor<f32>) {
  // expected-error @+1 {{cannot be imported with this reduction; yield one add, mul}}
  %y = linalg.reduce { arith.subf } ins(%x : tensor<4xf32>) outs(%init : tensor<f32>) dimensions = [0]
  return
}

func.func @diagonal_output(%x: tensor<4xf32>, %init: tensor<4x4xf32>) {
  // expected-error @+1 {{give each dim a loop of its own, or use vmesh.scatter}}
  %y = linalg.generic {indexing_maps = [affine_map<(i) -> (i)>, affine_map<(i) -> (i, i)>],
                       iterator_types = ["parallel"]}
      ins(%x : tensor<4xf32>) outs(%init : tensor<4x4xf32>) {
  ^bb0(%a: f32, %b: f32):
    linalg.yield %a : f32
  } -> tensor<4x4xf32>
  return
}

func.func @branch_in_body(%x: tensor<4xi1>) {
  %y = linalg.map ins(%x : tensor<4xi1>) outs(%x : tensor<4xi1>) (%a: i1, %init: i1) {
    // expected-error @+1 {{cannot be imported in the body of a linalg op}}
    scf.if %a {}
    linalg.yield %a : i1
  }
  return
}

func.func @buffers(%x: memref<4xf32>) {
  // expected-error @+1 {{cannot be imported with the type 'memref<4xf32>'}}
  linalg.copy ins(%x : memref<4xf32>) outs(%x : memref<4xf32>)
  return
}

func.func @forall() {
  // expected-error @+1 {{cannot be imported; use vmesh.vmap or scf.for}}
  scf.forall (%i) in (4) {}
  return
}

func.func @scalar_of_another_dialect(%x: memref<4xf32>, %i: index) {
  // expected-error @+1 {{has no signature}}
  %y = memref.load %x[%i] : memref<4xf32>
  return
}

// expected-error @+1 {{has several blocks}}
func.func @blocks(%x: f32) {
  cf.br ^next
^next:
  return
}

vmesh.mesh @mesh <dp = 2>
!sharded = !vmesh.tensor<4xf32, @mesh, [shard(0)]>

func.func @sharded_operand(%x: !sharded, %init: tensor<4xf32>) {
  // expected-error @+1 {{needs builtin tensors}}
  %y = linalg.generic {indexing_maps = [affine_map<(i) -> (i)>, affine_map<(i) -> (i)>],
                       iterator_types = ["parallel"]}
      ins(%x : !sharded) outs(%init : tensor<4xf32>) {
  ^bb0(%a: !sharded, %b: f32):
    linalg.yield %b : f32
  } -> tensor<4xf32>
  return
}
