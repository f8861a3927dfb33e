// A rank that holds a positive element never ends.

!x = !vmesh.tensor<4xf32, @mesh, [shard(0)]>
vmesh.mesh @mesh <dp = 2>

func.func @main(%x: !x) -> !x {
  %y = vmesh.vmap (%x) in_dims = [0] out_dims = [0] {
  ^bb0(%start: tensor<f32>):
    %zero = arith.constant 0.0 : f32
    %first = tensor.extract %start[] : tensor<f32>
    %last = scf.while (%value = %first) : (f32) -> f32 {
      %positive = arith.cmpf ogt, %value, %zero : f32
      scf.condition(%positive) %value : f32
    } do {
    ^bb0(%value: f32):
      %next = math.sqrt %value : f32
      scf.yield %next : f32
    }
    %result = tensor.from_elements %last : tensor<f32>
    vmesh.yield %result : tensor<f32>
  } : (!x) -> !x
  return %y : !x
}
