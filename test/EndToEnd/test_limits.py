"""Each limit holds where the manual says, and one step past it is refused at little cost."""

import re

import pytest

from processes import BIN, finish

pytestmark = pytest.mark.unsanitized

# Seconds of CPU time, which a busy machine does not stretch, and bytes of memory.
CAPS = ["prlimit", "--cpu=20", f"--data={2 << 30}"]
T = "tensor<2xf32>"


def main(body, type_=T):
    return f"func.func @main() -> {type_} {{\n{body}\nreturn %r : {type_}\n}}\n"


def full(dims, element="f32"):
    type_ = f"tensor<{dims}x{element}>"
    return main(f"%r = vmesh.full 1 : {type_}", type_)


def on_mesh(*sizes):
    axes = ", ".join(f"a{axis} = {size}" for axis, size in enumerate(sizes))
    type_ = f"!vmesh.tensor<2xf32, @mesh, [{', '.join(['shard(0)'] * len(sizes))}]>"
    return f"vmesh.mesh @mesh <{axes}>\n" + main(f"%r = vmesh.arange : {type_}", type_)


def batched_dims(count):
    """The batch makes the last dim, in a value that no type in the text has."""
    inner = f"tensor<{'1x' * (count - 1)}f32>"
    return main(f"""%x = vmesh.arange : {T}
%r = vmesh.vmap (%x) in_dims = [0] out_dims = [0] {{
^bb0(%e: tensor<f32>):
  %wide = vmesh.reshape %e : (tensor<f32>) -> {inner}
  %exp = vmesh.exp %wide : {inner}
  %s = vmesh.reduce max %exp dims = {list(range(count - 1))} : ({inner}) -> tensor<f32>
  vmesh.yield %s : tensor<f32>
}} : ({T}) -> {T}""")


def nested_regions(depth):
    opening = "".join(f"%r{i or ''} = scf.if %c -> {T} {{\n" for i in range(depth))
    closing = "".join(
        f"scf.yield %r{i + 1} : {T}\n}} else {{ scf.yield %x : {T} }}\n"
        for i in reversed(range(depth))
    )
    innermost = f"%r{depth} = vmesh.neg %x : {T}\n"
    start = f"%x = vmesh.arange : {T}\n%c = arith.constant true\n"
    return main(start + opening + innermost + closing)


def nested_conditions(depth):
    body = ""
    for _ in range(depth):
        body = f"scf.while : () -> () {{\n{body}scf.condition(%no)\n}} do {{ scf.yield }}\n"
    return main(f"%r = vmesh.arange : {T}\n%no = arith.constant false\n{body}")


def calls(depth, each=1):
    """Each function calls the next `each` times."""
    text = main(f"%x = vmesh.arange : {T}\n%r = func.call @f1(%x) : ({T}) -> {T}")
    for i in range(1, depth + 1):
        step = f"func.call @f{i + 1}({{}}) : ({T}) -> {T}" if i < depth else f"vmesh.exp {{}} : {T}"
        body = "".join(f"%v{k + 1} = {step.format(f'%v{k}')}\n" for k in range(each))
        text += f"func.func private @f{i}(%v0: {T}) -> {T} {{\n{body}return %v{each} : {T}\n}}\n"
    return text


def attribute(depth, brackets):
    return f"module attributes {{a.b = {brackets[0] * depth}{brackets[1] * depth}}} {{}}"


def run(tool, text):
    flags = ["--vmesh-to-spmd"] if tool == "opt" else []
    return finish([*CAPS, BIN / f"vmesh-{tool}", "-", *flags], text)


# The tool, a module at the limit, one past it, and a part of the message.
LIMITS = {
    "ranks": ("opt", on_mesh(256, 256), on_mesh(65537), "65536"),
    "ranks that overflow": ("opt", None, on_mesh(2**32, 2**32), "65536"),
    "threads": ("run", None, on_mesh(257), "at most 256"),
    "axes": ("opt", on_mesh(*[1] * 32), on_mesh(*[1] * 33), "32"),
    "dims": ("run", full("1x" * 15 + "1"), full("1x" * 16 + "1"), "16"),
    "dims with the batch": ("run", batched_dims(16), batched_dims(17), "16"),
    "elements": ("opt", full(2**48), full(2**48 + 1), "elements"),
    "elements that overflow": ("opt", None, full(f"{2**32}x{2**32}"), "elements"),
    "elements beside a zero": ("opt", None, full(f"{2**62}x0x{2**62}"), "elements"),
    "regions": ("run", nested_regions(64), nested_regions(65), "64"),
    "regions past the parser": ("run", None, nested_regions(100_000), "400"),
    "brackets": ("opt", attribute(399, "[]"), attribute(400, "[]"), "400"),
    "types past the parser": ("opt", None, attribute(100_000, ("tuple<", ">")), "400"),
    "conditions": ("run", nested_conditions(8), nested_conditions(9), "more than 8"),
    "calls": ("run", calls(255), calls(257), "256"),
    "calls past the stack": ("run", None, calls(50_000), "256"),
    "inlined ops": ("run", None, calls(60, each=2), "2000000"),
    "memory": ("run", None, full(2**46), "out of memory"),
    "memory under a cap": ("run", None, full(2**30), "out of memory"),
}


@pytest.mark.parametrize("name", LIMITS)
def test_a_limit(name):
    tool, within, past, words = LIMITS[name]
    if within:
        done = run(tool, within)
        assert done.returncode == 0, done.stderr[:2000]
    done = run(tool, past)
    assert done.returncode == 1, done.stderr[:2000]
    assert re.search(rf"^<stdin>:\d+:\d+: error: .*{words}", done.stderr, re.M), done.stderr[:2000]


def test_sorting_a_long_line_under_a_cap():
    def text(kept):
        long, values, indices = "tensor<60000000xi32>", f"tensor<{kept}xi32>", f"tensor<{kept}xi64>"
        return main(
            f"%x = vmesh.arange : {long}\n"
            f"%v, %i = vmesh.top_k %x dim = 0 k = {kept} : ({long}) -> ({values}, {indices})\n"
            f"%r = vmesh.reduce min %v dims = [0] : ({values}) -> tensor<i32>",
            "tensor<i32>",
        )

    assert run("run", text(2)).stdout == "result 0: i32\n59999998\n"
    done = run("run", text(50_000_000))
    assert done.returncode == 1
    assert "error: out of memory: sorting a line of 60000000 elements" in done.stderr


def test_as_many_threads_as_are_allowed():
    done = finish([BIN / "vmesh-run", "-"], on_mesh(16, 16))
    assert done.stdout == "result 0: 2xf32\n[0, 1]\n", done.stderr


@pytest.mark.parametrize("ranks", [1, 2])
def test_a_tensor_of_over_two_billion_elements(ranks):
    size, last = 2**31 + 1000, 2**31 + 777
    whole, part = f"tensor<{size}xi8>", "tensor<2xi8>"
    split = f"!vmesh.tensor<{size}xi8, @mesh, [shard(0)]>"
    text = f"""vmesh.mesh @mesh <dp = {ranks}>
func.func @main() -> ({part}, tensor<i64>) {{
  %at = vmesh.constant dense<[{last}, 5]> : tensor<2xi64>
  %marks = vmesh.constant dense<[9, 3]> : {part}
  %ones = vmesh.full 1 : {split}
  %x = vmesh.index_add %ones, %at, %marks dim = 0 : ({split}, tensor<2xi64>, {part}) -> {whole}
  %read = vmesh.gather %x[%at] table_dims = [none] index_dims = [0]
      : ({whole}, tensor<2xi64>) -> {part}
  %where = vmesh.argmax %x dim = 0 : ({whole}) -> tensor<i64>
  return %read, %where : {part}, tensor<i64>
}}"""
    done = finish([BIN / "vmesh-run", "-", "--implicit-replication"], text)
    if "and the machine has" in done.stderr:
        pytest.skip("this machine has too little memory")
    assert done.stdout == f"result 0: 2xi8\n[10, 4]\nresult 1: i64\n{last}\n", done.stderr
