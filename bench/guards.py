"""What the guards add to a call of distilgpt2, beside the whole call and eager PyTorch's."""

import functools

from timing import emit, median_ms, run_apart
from workloads import RANKS

TOKENS = 16


def measure() -> None:
    import torch
    from transformers import AutoModelForCausalLM

    import vmesh

    torch.set_num_threads(RANKS)
    torch.set_grad_enabled(False)
    model = AutoModelForCausalLM.from_pretrained("distilbert/distilgpt2")
    # The file's weights are not aligned, and vmesh would copy them at each call.
    for weight in model.parameters():
        weight.data = weight.data.clone()
    inputs = {"input_ids": torch.randint(model.config.vocab_size, (1, TOKENS)), "use_cache": False}
    compiled = vmesh.jit(model)
    for _ in range(2):
        torch.testing.assert_close(
            compiled(**inputs).logits, model(**inputs).logits, rtol=1e-3, atol=1e-3
        )
    calls = {
        "The guards": functools.partial(compiled.lookup, (), inputs),
        "The whole call": functools.partial(compiled, **inputs),
        "Eager PyTorch": functools.partial(model, **inputs),
    }
    emit({name: median_ms(call) for name, call in calls.items()})


def compare() -> str:
    [row] = run_apart(__file__)
    times = " | ".join(f"{ms:.2f}" for ms in row.values())
    return f"| | {' | '.join(row)} |\n|---|---:|---:|---:|\n| ms | {times} |"


if __name__ == "__main__":
    measure()
