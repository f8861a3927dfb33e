"""The ops of arith, math, tensor, linalg and scf, against NumPy."""

import operator
from string import Template

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

from programs import Program, element_of, tensor_type
from vmesh import _tools

BATCH = 5


class Upstream(Program):
    """A program whose cases are functions in upstream's dialects."""

    def __init__(self):
        super().__init__()
        self.functions = []

    def function(self, body, batches, oracle, rtol=0.0, atol=0.0, alone=True):
        """Expects `oracle` of each example under vmap, and of the first one on its own.

        `body` makes %r of type $R from %a, %b... of types $A, $B... A single op needs no `%r =`.
        """
        with np.errstate(all="ignore"):
            want = np.stack([oracle(*example) for example in zip(*batches, strict=True)])
        shape, element = want.shape[1:], element_of(want)
        types = {
            name: tensor_type(batch.shape[1:], element_of(batch))
            for name, batch in zip("abcd", batches, strict=False)
        }
        result = tensor_type(shape, element)
        body = body if "%r =" in body else f"%r = {body}"
        body = Template(body).substitute({name.upper(): t for name, t in types.items()}, R=result)
        callee = f"@f{len(self.functions)}"
        arguments = ", ".join(f"%{name}: {type_}" for name, type_ in types.items())
        self.functions.append(
            f"func.func private {callee}({arguments}) -> {result} {{\n"
            f"{body}\nreturn %r : {result}\n}}\n"
        )

        def call(*operands):
            value = self._value(shape, element, source=body)
            self.lines.append(
                f"{value.name} = func.call {callee}({', '.join(x.name for x in operands)})"
                f" : ({', '.join(types.values())}) -> {result}"
            )
            return value

        mapped = self.vmap(call, [self.argument(batch) for batch in batches], [0] * len(batches))
        self.expect(mapped, want, rtol, atol)
        if alone:
            self.expect(call(*(self._builtin(batch[0]) for batch in batches)), want[0], rtol, atol)

    def _builtin(self, array):
        """A sharded argument, with the builtin type that upstream's ops need."""
        dims = list(range(array.ndim))
        return self.op(f"broadcast {{0}} dims = {dims}", [self.argument(array)], array.shape)

    def elementwise_function(self, body, arrays, oracle, rtol=0.0):
        self.function(body, [np.stack([x, x[::-1]]) for x in arrays], oracle, rtol, alone=False)

    def text(self):
        return super().text() + "".join(self.functions)


@pytest.fixture
def draw(rng):
    """Makes a batch of small whole numbers, whose sums are exact in any order."""
    return lambda *shape, dtype=np.float32: rng.integers(-4, 5, (BATCH, *shape)).astype(dtype)


def pairs(values):
    return [grid.ravel() for grid in np.meshgrid(values, values)]


def on_integers(function, dtype, signed):
    """Applies a function of Python integers, to which the operands' bits are signed or not."""
    width = 1 if dtype is np.bool_ else np.iinfo(dtype).bits

    def read(bits):
        number = int(bits) % 2**width
        return number - 2**width if signed and number >> (width - 1) else number

    def apply(*arrays):
        results = [function(*map(read, x)) % 2**width for x in zip(*arrays, strict=True)]
        return np.array(results, np.uint64).astype(dtype)

    return apply


def edge_integers(dtype):
    if dtype is np.bool_:
        return np.array([False, True]), 1
    info = np.iinfo(dtype)
    return np.array([info.min, -7, -2, -1, 0, 1, 2, 7, 100, info.max], dtype), info.bits


def truncated(a, b):
    return abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)


@pytest.mark.parametrize("dtype", [np.bool_, np.int8, np.int64])
def test_integer_arithmetic(target, dtype):
    program = Upstream()
    values, width = edge_integers(dtype)
    a, b = pairs(values)
    divisors, counts = np.where(b == 0, dtype(1), b), (b.astype(np.int64) % width).astype(dtype)
    for name, function, second in [
        ("addi", operator.add, b),
        ("subi", operator.sub, b),
        ("muli", operator.mul, b),
        ("xori", operator.xor, b),
        *((f"max{sign}i", max, b) for sign in "su"),
        *((f"min{sign}i", min, b) for sign in "su"),
        *((f"div{sign}i", truncated, divisors) for sign in "su"),
        *((f"rem{sign}i", lambda x, y: x - truncated(x, y) * y, divisors) for sign in "su"),
        *((f"ceildiv{sign}i", lambda x, y: -(-x // y), divisors) for sign in "su"),
        ("floordivsi", operator.floordiv, divisors),
        ("shli", operator.lshift, counts),
        *((f"shr{sign}i", operator.rshift, counts) for sign in "su"),
    ]:
        oracle = on_integers(function, dtype, signed=name.endswith("si"))
        program.elementwise_function(f"arith.{name} %a, %b : $A", [a, second], oracle)
    for sign in "su":
        program.elementwise_function(
            f"%low, %r = arith.mul{sign}i_extended %a, %b : $A",
            [a, b],
            on_integers(lambda x, y: x * y >> width, dtype, sign == "s"),
        )
        for name in ("lt", "le", "gt", "ge"):
            oracle = on_integers(getattr(operator, name), dtype, sign == "s")
            program.elementwise_function(
                f"arith.cmpi {sign}{name}, %a, %b : $A",
                [a, b],
                lambda x, y, oracle=oracle: oracle(x, y) != 0,
            )
    carry = on_integers(lambda x, y: x + y >> width, dtype, signed=False)
    program.elementwise_function(
        "%sum, %r = arith.addui_extended %a, %b : $A, $R", [a, b], lambda x, y: carry(x, y) != 0
    )
    for name, function in [
        ("absi", abs),
        ("ctpop", int.bit_count),
        ("ctlz", lambda x: width - x.bit_length()),
        ("cttz", lambda x: (x & -x).bit_length() - 1 if x else width),
    ]:
        oracle = on_integers(function, dtype, signed=name == "absi")
        program.elementwise_function(f"math.{name} %a : $A", [values], oracle)
    program.check(*target)


def test_casts_and_float_comparisons(target):
    program = Upstream()
    small, flags = np.array([-128, -1, 0, 2, 127], np.int8), np.array([True, False])
    for name, x, oracle in [
        ("extsi", small, lambda x: x.astype(np.int32)),
        ("extui", small, lambda x: x.view(np.uint8).astype(np.int32)),
        ("extsi", flags, lambda x: -x.astype(np.int32)),
        ("extui", flags, lambda x: x.astype(np.int32)),
        ("trunci", small, lambda x: x % 2 == 1),
        ("sitofp", small, lambda x: x.astype(np.float32)),
        ("uitofp", small, lambda x: x.view(np.uint8).astype(np.float32)),
        ("fptosi", np.float32([-2.7, 2.7]), lambda x: x.astype(np.int8)),
        ("fptoui", np.float32([0.5, 200.7]), lambda x: x.astype(np.uint8).view(np.int8)),
        ("truncf", np.float64([0.1, 1e300]), lambda x: x.astype(np.float32)),
    ]:
        program.elementwise_function(f"arith.{name} %a : $A to $R", [x], oracle)

    a, b = pairs(np.float32([-np.inf, -1, 2, np.nan]))
    oracles = {"false": lambda x, y: x < -np.inf, "true": lambda x, y: ~(x < -np.inf)}
    oracles |= {
        "uno": lambda x, y: np.isnan(x) | np.isnan(y),
        "ord": lambda x, y: (x < y) | (x >= y),
    }
    for name in ("eq", "ne", "lt", "le", "gt", "ge"):
        holds = getattr(operator, name)
        oracles[f"o{name}"] = lambda x, y, holds=holds: holds(x, y) & oracles["ord"](x, y)
        oracles[f"u{name}"] = lambda x, y, holds=holds: holds(x, y) | oracles["uno"](x, y)
    for name, oracle in oracles.items():
        program.elementwise_function(f"arith.cmpf {name}, %a, %b : $A", [a, b], oracle)
    for name, oracle in [("maximumf", np.maximum), ("maxnumf", np.fmax), ("minnumf", np.fmin)]:
        program.elementwise_function(f"arith.{name} %a, %b : $A", [a, b], oracle)
    program.check(*target)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_math_formulas(target, dtype):
    program = Upstream()
    info = np.finfo(dtype)
    sizes = [0, 1e-30, 1e-5, 0.3, np.nextafter(dtype(0.5), 0), 0.5, 1 - info.eps, 1, 1 + info.eps]
    sizes += [2.5, 8, 19, 21, np.log(info.max) + 0.5, 1000, 1e9, info.max, np.inf, np.nan]
    x = np.concatenate([dtype(sizes), -dtype(sizes)])
    oracles = {
        name: getattr(np, name) for name in ("sinh", "cosh", "cbrt", "exp2", "log2", "log10")
    }
    for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh"):
        oracles[f"a{name}"] = getattr(np, f"arc{name}")
    for name, oracle in oracles.items():
        program.elementwise_function(f"math.{name} %a : $A", [x], oracle, rtol=8 * info.eps)
    for name, oracle in [
        ("trunc", np.trunc),
        ("round", lambda x: np.copysign(np.trunc(x) + np.sign(x) * (abs(x) % 1 >= 0.5), x)),
        ("isnan", np.isnan),
        ("isinf", np.isinf),
        ("isfinite", np.isfinite),
        ("isnormal", lambda x: np.isfinite(x) & (abs(x) >= info.tiny)),
    ]:
        program.elementwise_function(f"math.{name} %a : $A", [x], oracle)
    powers = np.arange(1, 10, dtype=dtype)
    program.elementwise_function("math.log10 %a : $A", [dtype(10.0 ** np.arange(1, 10))], np.log10)
    program.elementwise_function("math.log2 %a : $A", [2**powers], np.log2)
    program.elementwise_function("%s, %r = math.sincos %a : $A", [powers], np.cos, rtol=1e-5)
    program.elementwise_function(
        "math.clampf %a to [%b, %c] : $A", [powers, powers * 0 + 3, powers * 0 + 6], np.clip
    )
    if dtype is np.float32:
        # Rounding the product first would give zero.
        near = 1 + powers * info.eps
        program.elementwise_function(
            "math.fma %a, %a, %b : $A",
            [near, -(near * near)],
            lambda x, y: (x.astype("f8") ** 2 + y).astype(dtype),
        )
    program.elementwise_function("math.copysign %a, %b : $A", pairs(x[~np.isnan(x)]), np.copysign)
    program.elementwise_function(
        "math.fpowi %a, %b : $A, $B",
        [-powers, np.arange(-4, 5, dtype=np.int32)],
        lambda x, n: x ** n.astype(dtype),
        rtol=8 * info.eps,
    )
    program.check(*target)


def index(name, tensor):
    """Defines the `index` %name from a rank-0 tensor of i64."""
    return f"""%{name}64 = tensor.extract %{tensor}[] : tensor<i64>
        %{name} = arith.index_cast %{name}64 : i64 to index
        """


def replaced(whole, where, part):
    whole = whole.copy()
    whole[where] = part
    return whole


def test_tensor_shapes(target, draw):
    program = Upstream()
    x, y, fill = draw(6, 7), draw(6, 2), draw()
    padding = (
        "tensor.pad %a low[1, 0] high[2, 3] { ^bb0(%i: index, %j: index): tensor.yield %v : f32 }"
    )
    for body, batches, oracle in [
        ("tensor.collapse_shape %a [[0, 1]] : $A into $R", [x], np.ravel),
        (
            "tensor.expand_shape %a [[0, 1], [2]] output_shape [2, 3, 7] : $A into $R",
            [x],
            lambda a: a.reshape(2, 3, 7),
        ),
        (
            """%shape = arith.constant dense<[7, 6]> : tensor<2xindex>
            %r = tensor.reshape %a(%shape) : ($A, tensor<2xindex>) -> $R""",
            [x],
            lambda a: a.reshape(7, 6),
        ),
        ("tensor.concat dim(1) %a, %b : ($A, $B) -> $R", [x, y], lambda *ab: np.hstack(ab)),
        (
            f"%v = arith.constant -1.5 : f32\n%r = {padding} : $A to $R",
            [x],
            lambda a: np.pad(a, [(1, 2), (0, 3)], constant_values=-1.5),
        ),
        (
            f"%v = tensor.extract %b[] : $B\n%r = {padding} : $A to $R",
            [x, fill],
            lambda a, b: np.pad(a, [(1, 2), (0, 3)], constant_values=b),
        ),
        (
            "%v = tensor.extract %a[] : $A\n%r = tensor.splat %v : $R",
            [fill],
            lambda a: np.full((3, 4), a),
        ),
        (
            index("i", "b")
            + """%zero = arith.constant 0 : index
            %rows = tensor.dim %a, %zero : $A
            %size = tensor.dim %a, %i : $A
            %all = tensor.from_elements %rows, %size, %i, %zero : tensor<2x2xindex>
            %r = arith.index_cast %all : tensor<2x2xindex> to $R""",
            [x, np.array([1, 0, 0, 1, 1])],
            lambda a, i: np.array([[6, a.shape[i]], [i, 0]]),
        ),
    ]:
        program.function(body, batches, oracle)
    program.check(*target)


def test_tensor_elements_and_slices(target, draw):
    program = Upstream()
    x, part, row, at = draw(6, 7), draw(2, 3), draw(7), np.array([3, 0, 2, 1, 3])
    i = index("i", "b")
    for body, oracle in [
        (
            "%v = tensor.extract %a[%i, %i] : $A\n%r = tensor.from_elements %v : $R",
            lambda a, i: a[i, i],
        ),
        (
            "%v = arith.constant 9.0 : f32\n%r = tensor.insert %v into %a[%i, %i] : $A",
            lambda a, i: replaced(a, (i, i), 9),
        ),
    ]:
        program.function(i + body, [x, at], oracle)
    for subscripts, where, source in [
        ("[3, 2] [2, 3] [1, 1]", lambda i: np.s_[3:5, 2:5], part),
        ("[1, 0] [2, 3] [4, 3]", lambda i: np.s_[1::4, ::3], part),
        ("[4, 0] [1, 7] [1, 1]", lambda i: np.s_[4], row),
        ("[%i, 0] [1, 7] [1, 1]", lambda i: np.s_[i], row),
        ("[%i, %i] [2, 3] [2, 1]", lambda i: np.s_[i : i + 3 : 2, i : i + 3], part),
    ]:
        program.function(
            f"{i}%r = tensor.extract_slice %a{subscripts} : $A to $R",
            [x, at],
            lambda a, i, where=where: a[where(i)],
        )
        program.function(
            f"{i}%r = tensor.insert_slice %c into %a{subscripts} : $C into $A",
            [x, at, source],
            lambda a, i, c, where=where: replaced(a, where(i), c),
        )
    program.check(*target)


def test_named_linalg_ops(target, draw):
    program = Upstream()
    two = "ins(%a, %b : $A, $B) outs(%c : $C) -> $R"
    strided = "{strides = dense<[2, 1]> : tensor<2xi64>, dilations = dense<[1, 2]> : tensor<2xi64>}"
    image = draw(2, 8, 7, 3)

    def patches(a):
        return sliding_window_view(a, (3, 3), (1, 2))[:, ::2, :, :, :, ::2]

    for body, batches, oracle in [
        (f"linalg.matmul {two}", [draw(5, 7), draw(7, 9), draw(5, 9)], lambda a, b, c: a @ b + c),
        (f"linalg.matmul {two}", [draw(5, 1), draw(1, 9), draw(5, 9)], lambda a, b, c: a @ b + c),
        (
            f"linalg.batch_matmul {two}",
            [draw(2, 3, 7, dtype=np.int8), draw(2, 7, 4, dtype=np.int8), draw(2, 3, 4, dtype="i4")],
            lambda a, b, c: a.astype(np.int32) @ b + c,
        ),
        (f"linalg.dot {two}", [draw(7), draw(7), draw()], lambda a, b, c: a @ b + c),
        (
            """%zero = arith.constant 0.0 : f32
            %empty = tensor.empty() : $R
            %zeros = linalg.fill ins(%zero : f32) outs(%empty : $R) -> $R
            %r = linalg.matvec ins(%a, %b : $A, $B) outs(%zeros : $R) -> $R""",
            [draw(5, 7), draw(7)],
            np.matmul,
        ),
        (
            f"linalg.conv_2d_nhwc_hwcf {strided} {two}",
            [image, draw(3, 2, 3, 4), draw(2, 3, 5, 4)],
            lambda a, b, c: np.einsum("nhwcij,ijcf->nhwf", patches(a), b) + c,
        ),
        (
            f"linalg.depthwise_conv_2d_nhwc_hwc {strided} {two}",
            [image, draw(3, 2, 3), draw(2, 3, 5, 3)],
            lambda a, b, c: np.einsum("nhwcij,ijc->nhwc", patches(a), b) + c,
        ),
        (
            f"linalg.pooling_nhwc_max {strided} {two}",
            [image, draw(3, 2), draw(2, 3, 5, 3)],
            lambda a, b, c: np.maximum(patches(a).max((4, 5)), c),
        ),
        (
            "linalg.transpose ins(%a : $A) outs(%b : $B) permutation = [1, 2, 0]",
            [draw(2, 3, 4), draw(3, 4, 2)],
            lambda a, b: a.transpose(1, 2, 0),
        ),
        (
            "linalg.broadcast ins(%a : $A) outs(%b : $B) dimensions = [1]",
            [draw(5), draw(5, 4)],
            lambda a, b: np.broadcast_to(a[:, None], b.shape),
        ),
        (
            "linalg.map { arith.subf } ins(%a, %b : $A, $B) outs(%a : $A)",
            [draw(5, 4), draw(5, 4)],
            np.subtract,
        ),
        (
            "linalg.softmax dimension(0) ins(%a : $A) outs(%a : $A) -> $R",
            [draw(5, 4)],
            lambda a: np.exp(a) / np.exp(a).sum(0),
        ),
    ]:
        program.function(body, batches, oracle, rtol=1e-5)
    program.check(*target)


def test_linalg_reductions(target, draw, rng):
    program = Upstream()
    holes = np.where(rng.random((BATCH, 7, 3)) < 0.6, np.nan, draw(7, 3)).astype(np.float32)
    integers, flags = draw(7, 3, dtype=np.int16), rng.random((BATCH, 7, 3)) < 0.6
    for name, x, ufunc, view in [
        ("addf", draw(7, 3), np.add, np.float32),
        ("mulf", draw(7, 3), np.multiply, np.float32),
        ("minimumf", holes, np.minimum, np.float32),
        ("maxnumf", holes, np.fmax, np.float32),
        ("maxsi", integers, np.maximum, np.int16),
        ("maxui", integers, np.maximum, np.uint16),
        ("andi", integers, np.bitwise_and, np.int16),
        ("ori", integers, np.bitwise_or, np.int16),
        ("xori", integers, np.bitwise_xor, np.int16),
        ("andi", flags, np.logical_and, np.bool_),
        ("ori", flags, np.logical_or, np.bool_),
        ("addi", flags, np.logical_xor, np.bool_),
    ]:
        program.function(
            f"linalg.reduce {{ arith.{name} }} ins(%a : $A) outs(%b : $B) dimensions = [1]",
            [x[:, :, 1:], x[:, :, 0]],
            lambda a, b, f=ufunc, view=view: f.reduce(np.c_[a, b].view(view), 1, view).view(
                a.dtype
            ),
            atol=1e-9,
        )
    program.check(*target)


def generic(loops, maps, body, elements=None):
    """A linalg.generic on the function's arguments, the last of which is its output.

    `body` makes %e from %x, %y and so on. A loop that the output lacks is a reduction.
    """
    names = "abcd"[: len(maps)]
    elements = elements or ["f32"] * len(maps)
    inputs = names[:-1]
    kinds = ", ".join('"parallel"' if loop in maps[-1] else '"reduction"' for loop in loops)
    maps = ", ".join(f"affine_map<({', '.join(loops)}) -> ({results})>" for results in maps)
    scalars = ", ".join(f"%{name}: {t}" for name, t in zip("xyzw", elements, strict=False))
    return f"""linalg.generic {{indexing_maps = [{maps}], iterator_types = [{kinds}]}}
        ins({", ".join(f"%{n}" for n in inputs)} : {", ".join(f"${n.upper()}" for n in inputs)})
        outs(%{names[-1]} : $R) {{
      ^bb0({scalars}):
        {body}
        linalg.yield %e : {elements[-1]}
    }} -> $R"""


def test_linalg_generic(target, draw, rng):
    program = Upstream()
    add = "%e = arith.addf %x, %y : f32"
    multiply_add = "%p = arith.mulf %x, %y : f32\n%e = arith.addf %p, %z : f32"
    for body, batches, oracle in [
        (generic("ij", ["j, i", "i, j"], add), [draw(4, 7), draw(7, 4)], lambda a, b: a.T + b),
        (generic("ij", ["i, 2", "j, i"], add), [draw(7, 3), draw(4, 7)], lambda a, b: a[:, 2] + b),
        (generic("i", ["i, i", "i"], add), [draw(7, 7), draw(7)], lambda a, b: np.diag(a) + b),
        (generic("i", ["6 - i", "i"], add), [draw(7), draw(7)], lambda a, b: a[::-1] + b),
        (
            generic("i", ["i floordiv 3, i mod 3", "i"], add),
            [draw(4, 3), draw(12)],
            lambda a, b: a.ravel() + b,
        ),
        (
            generic("ij", ["i, j", "i, 0"], add),
            [draw(7, 4), draw(7, 1)],
            lambda a, b: a.sum(1, keepdims=True) + b,
        ),
        (
            generic("ijkl", ["k, i, j", "j, l", "i"], multiply_add),
            [draw(2, 7, 4), draw(4, 3), draw(7)],
            lambda a, b, c: np.einsum("kij,jl->i", a, b) + c,
        ),
        (
            # Nothing that is summed varies along j.
            generic("ij", ["i", "j", "i"], "%e = arith.addf %z, %x : f32"),
            [draw(7), draw(3), draw(7)],
            lambda a, b, c: 3 * a + c,
        ),
        (
            generic(
                "ij",
                ["i, j", "i, j"],
                """%i = linalg.index 0 : index
                %j = linalg.index 1 : index
                %below = arith.cmpi uge, %i, %j : index
                %e = arith.select %below, %x, %y : f32""",
            ),
            [draw(7, 5), draw(7, 5)],
            lambda a, b: np.where(np.tri(7, 5), a, b),
        ),
        (
            generic(
                "ij",
                ["i", "0, j", "i, j"],
                """%row = arith.index_cast %x : i64 to index
                %j = linalg.index 1 : index
                %e = tensor.extract %b[%row, %j] : $B""",
                ["i64", "f32", "f32"],
            ),
            [rng.integers(0, 9, (BATCH, 7)), draw(9, 4), draw(7, 4)],
            lambda a, b, c: b[a],
        ),
    ]:
        program.function(body, batches, oracle, atol=1e-9)
    program.check(*target)


def count_up(bounds, element="index", flag=""):
    """Adds up the counter of an scf.for from %a to %b by %c, and counts its turns."""
    to_i64 = "arith.index_cast" if element == "index" else "arith.extsi"
    return f"""{bounds}
        %zero = arith.constant 0 : i64
        %one = arith.constant 1 : i64
        %sum, %turns = scf.for {flag} %i = %from to %to step %by
            iter_args(%s = %zero, %n = %zero) -> (i64, i64) : {element} {{
          %wide = {to_i64} %i : {element} to i64
          %t = arith.addi %s, %wide : i64
          %m = arith.addi %n, %one : i64
          scf.yield %t, %m : i64, i64
        }}
        %r = tensor.from_elements %sum, %turns : $R"""


INDEX_BOUNDS = index("from", "a") + index("to", "b") + index("by", "c")
BYTE_BOUNDS = """%from = tensor.extract %a[] : $A
    %to = tensor.extract %b[] : $B
    %by = tensor.extract %c[] : $C"""


def counted(*bounds):
    counts = np.arange(*map(int, bounds)).astype(bounds[0].dtype)
    return np.array([counts.astype(f"i{counts.itemsize}").sum(), len(counts)])


def collatz(n):
    steps = 0
    while n != 1:
        n, steps = 3 * n + 1 if n % 2 else n // 2, steps + 1
    return np.int64(steps)


def test_control_flow_differs_by_example(target, draw):
    program = Upstream()
    bounds = np.array([[1, 9, 3], [0, 0, 1], [5, 2, 1], [-100, 127, 100], [0, 7, 1]]).T
    program.function(count_up(INDEX_BOUNDS), list(bounds), counted)
    # The counter would overflow after the last turn.
    program.function(count_up(BYTE_BOUNDS, "i8"), list(bounds.astype(np.int8)), counted)
    program.function(
        count_up(BYTE_BOUNDS, "i8", "unsigned"),
        list(np.uint8([[100, 250, 60], [0, 255, 200], [200, 100, 1]]).view(np.int8).T),
        lambda *bounds: counted(*(bound.view(np.uint8) for bound in bounds)),
    )
    program.function(
        """%start = tensor.extract %a[] : $A
        %zero = arith.constant 0 : i64
        %one = arith.constant 1 : i64
        %two = arith.constant 2 : i64
        %three = arith.constant 3 : i64
        %all:3 = scf.while (%n = %start, %steps = %zero) : (i64, i64) -> (i64, i64, i1) {
          %go = arith.cmpi ne, %n, %one : i64
          %odd = arith.trunci %n : i64 to i1
          scf.condition(%go) %steps, %n, %odd : i64, i64, i1
        } do {
        ^bb0(%steps: i64, %n: i64, %odd: i1):
          %next = scf.if %odd -> i64 {
            %triple = arith.muli %n, %three : i64
            %up = arith.addi %triple, %one : i64
            scf.yield %up : i64
          } else {
            %down = arith.divsi %n, %two : i64
            scf.yield %down : i64
          }
          %more = arith.addi %steps, %one : i64
          scf.yield %next, %more : i64, i64
        }
        %r = tensor.from_elements %all#0 : $R""",
        [np.array([6, 1, 27, 2, 7])],
        collatz,
    )
    # The examples whose index is out of range do not take the branch that reads there.
    program.function(
        index("i", "b")
        + """%size = arith.constant 7 : index
        %inside = arith.cmpi ult, %i, %size : index
        %r = scf.if %inside -> $A {
          %v = tensor.extract %a[%i] : $A
          %all = tensor.splat %v : $A
          %sum = arith.addf %a, %all : $A
          scf.yield %sum : $A
        } else {
          scf.yield %a : $A
        }""",
        [draw(7), np.array([100, 3, -1, 6, 7])],
        lambda a, i: a + a[i] if 0 <= i < 7 else a,
    )
    # An example that is done would next read past the end.
    program.function(
        index("n", "b")
        + """%zero = arith.constant 0 : index
        %one = arith.constant 1 : index
        %size = tensor.dim %a, %zero : $A
        %r = scf.for %i = %n to %size step %one iter_args(%t = %a) -> $A {
          %before = arith.subi %i, %one : index
          %x = tensor.extract %t[%before] : $A
          %y = tensor.extract %t[%i] : $A
          %sum = arith.addf %x, %y : f32
          %u = tensor.insert %sum into %t[%i] : $A
          scf.yield %u : $A
        }""",
        [draw(7), np.array([1, 7, 4, 6, 2])],
        lambda a, n: np.r_[a[: n - 1], np.cumsum(a[n - 1 :])],
        atol=1e-9,
    )
    program.check(*target)


def test_loop_carries_a_sharded_type(target, draw):
    x = draw(7)
    sharded = tensor_type(x.shape, "f32", "shard(0), shard(1)")
    text = f"""vmesh.mesh @mesh <dp = 2, tp = 3>
        func.func @main(%x: {sharded}, %n: index) -> ({sharded}, index) {{
          %zero = arith.constant 0 : index
          %one = arith.constant 1 : index
          %y = scf.for %i = %zero to %n step %one iter_args(%t = %x) -> {sharded} {{
            %u = vmesh.add %t, %t : {sharded}
            scf.yield %u : {sharded}
          }}
          return %y, %n : {sharded}, index
        }}"""
    doubled, count = _tools.run(text, [x, np.array(3)], 2, *target).results
    np.testing.assert_array_equal(doubled, 8 * x)
    assert count == 3


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (count_up(INDEX_BOUNDS), "'scf.for' needs a positive step, but got 0"),
        ("arith.remsi %a, %c : $A", "'arith.remsi' divides by zero"),
        (
            index("i", "b")
            + """%table = arith.constant dense<[1, 2, 3]> : tensor<3xi64>
            %r = tensor.extract_slice %table[%i] [2] [1] : tensor<3xi64> to $R""",
            "'tensor.extract_slice' index 3 is out of range for a dim of size 3",
        ),
    ],
    ids=["step", "divisor", "offset"],
)
def test_one_bad_example_stops_the_run(target, body, message):
    program = Upstream()
    shape = 2 if "$R" in body else ()
    batches = list(np.array([[0, 1, 1], [0, 2, 0]]).T)
    program.function(body, batches, lambda *_: np.zeros(shape, np.int64))
    with pytest.raises(_tools.ToolError, match=message):
        program.check(*target)
