"""Times --vmesh-to-spmd on long programs and on large meshes. Run it as `./dev bench-compile`.

The program is a stack of tensor-parallel residual blocks under vmap, on dp x tp. Times are the CPU
time of vmesh-opt, parsing and printing included, less that of an empty module.
"""

import resource

from vmesh import _tools

ROUNDS = 7
SIZES = [(1_000, 2), (10_000, 2), (10_000, 64)]
ROWS, WIDE = "tensor<64x256xf32>", "tensor<64x1024xf32>"
BLOCK = f"""
    %max@ = vmesh.reduce max %x< dims = [1] : ({ROWS}) -> tensor<64xf32>
    %all@ = vmesh.broadcast %max@ dims = [0] : (tensor<64xf32>) -> {ROWS}
    %low@ = vmesh.sub %x<, %all@ : {ROWS}
    %h@ = vmesh.matmul %low@, %up@ : ({ROWS}, !up) -> {WIDE}
    %t@ = vmesh.tanh %h@ : {WIDE}
    %a@ = vmesh.mul %t@, %h@ : {WIDE}
    %y@ = vmesh.matmul %a@, %down@ : ({WIDE}, !down) -> {ROWS}
    %e@ = vmesh.sigmoid %y@ : {ROWS}
    %g@ = vmesh.mul %e@, %y@ : {ROWS}
    %x@ = vmesh.add %x<, %g@ : {ROWS}"""
OPS_IN_BLOCK = BLOCK.count("vmesh.")


def write_program(ops: int, side: int) -> str:
    blocks = range(1, ops // OPS_IN_BLOCK + 1)
    weights = "".join(f", %up{i}: !up, %down{i}: !down" for i in blocks)
    body = "".join(BLOCK.replace("%x<", f"%x{i - 1}").replace("@", str(i)) for i in blocks)
    return f"""
!x = !vmesh.tensor<128x64x256xf32, @mesh, [shard(0), replicate]>
!up = !vmesh.tensor<256x1024xf32, @mesh, [replicate, shard(1)]>
!down = !vmesh.tensor<1024x256xf32, @mesh, [replicate, shard(0)]>
vmesh.mesh @mesh <dp = {side}, tp = {side}>
func.func @main(%x: !x{weights}) -> !x {{
  %out = vmesh.vmap (%x) in_dims = [0] out_dims = [0] {{
  ^bb0(%x0: {ROWS}):{body}
    vmesh.yield %x{blocks[-1]} : {ROWS}
  }} : (!x) -> !x
  return %out : !x
}}"""


def children_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def measure(text: str) -> tuple[float, str]:
    """The time of one run, and the rank's program."""
    start = children_seconds()
    program = _tools.opt(text, "--vmesh-to-spmd")
    return children_seconds() - start, program


def main() -> None:
    texts = ["module {}", *(write_program(ops, side) for ops, side in SIZES)]
    # The programs take turns, so that a slow spell of the machine falls on all of them.
    rounds = [[measure(text) for text in texts] for _ in range(ROUNDS)]
    (start_up, _), *best = (min(runs) for runs in zip(*rounds, strict=True))
    print(f"{'ops':>8}{'ranks':>8}{'seconds':>10}{'collectives':>14}")
    for (ops, side), (seconds, program) in zip(SIZES, best, strict=True):
        print(f"{ops:8}{side * side:8}{seconds - start_up:10.3f}{program.count('comm.all_'):14}")


if __name__ == "__main__":
    main()
