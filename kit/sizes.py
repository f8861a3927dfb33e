"""The sizes of what is timed: those for a card, and tiny ones for the emulator.

On a card each job should keep the GPU busy for milliseconds, and need at most about 12 GiB in eager
PyTorch. A memory-bound kernel moves 4 to 8 GiB, so that starting a call is a small part of it.
"""

#: Each size is (on a card, on the emulator).
Sizes = dict[str, tuple[int, int]]

_LLAMA: Sizes = {"layers": (4, 1), "vocab": (32000, 16)}
#: Those of bench/jobs.py. PyTorch takes longest to compile the first ones.
JOBS: dict[str, Sizes] = {
    "dp_encoder": {
        **{"batch": (32, 2), "tokens": (256, 4), "width": (768, 64)},
        **{"layers": (4, 1), "vocab": (8000, 16)},
    },
    "dp_lora_bf16": {"batch": (16, 2), "tokens": (512, 4), "width": (2048, 128), **_LLAMA},
    # In f32 PyTorch has fused attention only if no heads share their keys.
    "llama_step": {
        **{"batch": (8, 2), "tokens": (1024, 4), "width": (1024, 64), "sharing": (1, 1)},
        **_LLAMA,
    },
    "llama_step_bf16": {"batch": (8, 2), "tokens": (1024, 4), "width": (2048, 128), **_LLAMA},
    "influence": {
        **{"batch": (64, 2), "tokens": (128, 4), "width": (512, 64)},
        **{"layers": (2, 1), "vocab": (8000, 16), "queries": (16, 2)},
    },
    "dp_convnet": {"batch": (256, 2), "side": (32, 8), "width": (64, 8)},
    "cnn_ensemble": {"members": (16, 2), "batch": (128, 2), "side": (28, 8), "width": (32, 8)},
    "pinn": {"points": (32768, 8), "dims": (3, 2), "width": (256, 8)},
    "maml": {"tasks": (2048, 2), "shots": (20, 4), "width": (128, 8), "steps": (3, 1)},
    "hmc": {"chains": (4096, 4), "rows": (8192, 16), "dims": (128, 4), "steps": (20, 2)},
    "gaussian_processes": {"batch": (512, 2), "points": (256, 8), "dims": (4, 2)},
    "causal_attention": {"batch": (4, 2), "heads": (16, 2), "tokens": (4096, 16), "width": (64, 8)},
    "muon_bf16": {"batch": (8, 2), "rows": (2048, 8), "columns": (4096, 16)},
    "spectrogram": {"batch": (256, 2), "samples": (160000, 64), "window": (512, 16)},
}
#: The jobs that have a hand-written form.
BY_HAND = {
    *("dp_encoder", "dp_convnet", "llama_step", "llama_step_bf16"),
    *("causal_attention", "cnn_ensemble"),
}

#: Those of kernels.py that are set against the card's bandwidth.
MEMORY_BOUND: dict[str, Sizes] = {
    "embedding": {"tables": (2000, 2), "rows": (4096, 16), "width": (128, 8)},
    "index_add": {"tables": (3000, 2), "rows": (2048, 16), "width": (128, 8)},
    "var_mean": {"rows": (50000, 4), "width": (32768, 64)},
    "softmax": {"rows": (250000, 4), "width": (4096, 64)},
    "gate_bf16": {"rows": (250000, 4), "width": (4096, 64)},
}
#: What PyTorch reaches of that bandwidth.
COPY: Sizes = {"elements": (1 << 30, 256)}

#: Those of kernels.py that are set against PyTorch.
COMPUTE_BOUND: dict[str, Sizes] = {
    "product_bf16": {"rows": (16384, 32), "columns": (8192, 32), "depth": (8192, 32)},
    "batched_product_bf16": {"batch": (64, 2), "side": (2048, 32)},
    "mlp_bf16": {"tokens": (16384, 16), "width": (4096, 16)},
    "attention_64_bf16": {
        "batch": (8, 1),
        "heads": (32, 2),
        "tokens": (4096, 16),
        "width": (64, 8),
    },
    "attention_128_bf16": {
        **{"batch": (4, 1), "heads": (16, 2), "tokens": (8192, 16), "width": (128, 16)}
    },
}
