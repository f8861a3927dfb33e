import math

import torch
import torch.nn.functional as F
from against_eager import assert_same, split, whole

import vmesh

COUNT = 20_000
WEIGHTS = [1.0, 0.0, 3.0]

# Each with its mean and standard deviation.
DISTRIBUTIONS = {
    "rand": (torch.rand_like, 0.5, 12**-0.5),
    "randn": (lambda x: torch.randn(COUNT) + x, 0, 1),
    "uniform": (lambda x: x.clone().uniform_(-1, 5), 2, 3**0.5),
    "normal": (lambda x: torch.normal(x + 3, 2.0), 3, 2),
    "bernoulli": (lambda x: (x + 0.2).bernoulli(), 0.2, 0.4),
    "dropout": (lambda x: F.dropout(x + 1, 0.2), 1, 0.5),
    "native_dropout": (lambda x: torch.native_dropout(x + 1, 0.2, True)[0], 1, 0.5),
    "randint": (lambda x: torch.randint_like(x, -3, 4), 0, 2),
    "wide_randint": (lambda x: torch.randint(2**62, (COUNT,)) / 2**62, 0.5, 12**-0.5),
    "exponential": (lambda x: x.clone().exponential_(4), 0.25, 0.25),
    "geometric": (lambda x: x.clone().geometric_(0.5), 2, 2**0.5),
    "log_normal": (lambda x: x.clone().log_normal_(1, 2).log(), 1, 2),
    "cauchy": (lambda x: x.clone().cauchy_().atan() / math.pi, 0, 12**-0.5),
    "spins": (lambda x: torch.tensor(WEIGHTS).multinomial(COUNT, True), 1.5, 0.75**0.5),
    "race": (lambda x: (x[:, None] + torch.tensor(WEIGHTS)).multinomial(1), 1.5, 0.75**0.5),
}


def draw(function, ranks):
    compiled, zeros = vmesh.jit(function), split(torch.zeros(COUNT), 0, ranks)
    assert not compiled.explain(zeros).fallbacks
    torch.manual_seed(0)
    return whole(compiled(zeros))


def test_distributions_have_their_moments_and_the_same_bits_on_any_mesh():
    def draw_all(x):
        return {name: function(x) for name, (function, _, _) in DISTRIBUTIONS.items()}

    samples = draw(draw_all, ranks=3)
    for name, (_, mean, std) in DISTRIBUTIONS.items():
        assert abs(samples[name].double().mean() - mean) < 5 * std / math.sqrt(COUNT), name
        assert abs(samples[name].double().std() / std - 1) < 0.05, name
    assert_same(draw(draw_all, ranks=1), samples, rtol=0, atol=0)


def test_ranges():
    def run(x):
        return torch.rand_like(x, dtype=torch.bfloat16), torch.randperm(50), torch.rand_like(x)

    half, order, single = draw(run, ranks=2)
    assert half.max() < 1
    assert order.sort().values.tolist() == list(range(50)) != order.tolist()
    assert abs(torch.corrcoef(torch.stack([half.float(), single]))[0, 1]) < 0.05
