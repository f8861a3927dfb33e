"""Checks and times vmesh on a GPU. `./dev gpu-kit` packs it with all that it needs.

One process, which imports no PyTorch, hands cases to workers and keeps their results:
__main__, unpack, cases, scheduler, process, results and report. The other modules are a worker's.
"""

from pathlib import Path

#: A built kit has the layout of the checkout, so this is either.
ROOT = Path(__file__).resolve().parent.parent
