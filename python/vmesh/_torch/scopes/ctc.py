"""The CTC loss with lengths that are tensors, as a scan over the frames."""

import math

import torch
from torch import Tensor
from torch.nn.functional import pad

from vmesh._torch.capture.items import check
from vmesh._torch.capture.trace import Trace
from vmesh._torch.scopes.scan import scan

_NONE, _MEAN = 0, 1


def ctc_loss(
    trace: Trace,
    log_probs: Tensor,
    targets: Tensor,
    input_lengths: Tensor,
    target_lengths: Tensor,
    blank: int = 0,
    reduction: int = _MEAN,
    zero_infinity: bool = False,
) -> Tensor:
    scores = log_probs if log_probs.ndim == 3 else log_probs[:, None]
    frames, letters = (
        torch.as_tensor(x).reshape(-1).long() for x in (input_lengths, target_lengths)
    )
    rows = _rows_of(targets.long(), letters)
    check((frames >= 0) & (frames <= len(scores)), "an input length is more than there are frames")
    check((letters >= 0) & (letters <= rows.shape[1]), "a target length is more than the targets'")

    # The states are the letters, with a blank before and after each.
    rows = rows.where(torch.arange(rows.shape[1]) < letters[:, None], blank)
    states = pad(
        torch.stack([torch.full_like(rows, blank), rows], 2).flatten(1), (0, 1), value=blank
    )
    may_skip = states != _shifted(states, 2, blank)
    is_frame = torch.arange(len(scores))[:, None] < frames
    emitted = scores.gather(2, states.expand(len(scores), -1, -1))

    def advance(paths: Tensor, score: Tensor, is_real: Tensor) -> tuple[list[Tensor], None]:
        skipped = _shifted(paths, 2, -math.inf).where(may_skip, -math.inf)
        total = _log_total(torch.stack([paths, _shifted(paths, 1, -math.inf), skipped]))
        return [(total + score).where(is_real[:, None], paths)], None

    places = torch.arange(states.shape[1]).expand_as(states)
    start = torch.where(places == 0, 0, -math.inf).to(scores.dtype)
    [paths], _ = scan(trace, advance, [start], [emitted, is_frame])
    is_final = (places == 2 * letters[:, None]) | (places == 2 * letters[:, None] - 1)
    losses = -_log_total(paths.where(is_final, -math.inf).T)

    # PyTorch's gradient takes the scores for normalised, and is not finite where no path leads.
    mass = scores.where(is_frame[..., None], -math.inf).exp().sum((0, 2))
    is_lost = losses == math.inf
    losses = losses + (mass - mass.detach())
    losses = (
        losses.where(~is_lost, 0) if zero_infinity else losses * torch.where(is_lost, math.inf, 1)
    )
    if reduction == _NONE:
        return losses if log_probs.ndim == 3 else losses[0]
    return (losses / letters.clamp(min=1)).mean() if reduction == _MEAN else losses.sum()


def _rows_of(targets: Tensor, letters: Tensor) -> Tensor:
    """A row for each sequence, if the targets are joined end to end."""
    if targets.ndim == 2 or len(letters) == 1:
        return targets.reshape(len(letters), targets.shape[-1])
    places = (letters.cumsum(0) - letters)[:, None] + torch.arange(len(targets))
    return targets[places.clamp(max=len(targets) - 1)]


def _shifted(x: Tensor, count: int, fill: float) -> Tensor:
    return pad(x, (count, 0), value=fill)[:, : x.shape[1]]


def _log_total(x: Tensor) -> Tensor:
    """logsumexp over the first dim, whose gradient is zero where all are minus infinity."""
    is_empty = x.detach().amax(0) == -math.inf
    return x.where(~is_empty, 0).logsumexp(0).where(~is_empty, -math.inf)
