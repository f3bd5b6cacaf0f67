"""The paper's optimiser: Lookahead around RAdam with a trust ratio for each tensor."""

from typing import Any

import torch
from pytorch_optimizer import Lookahead

_MOST_NORM = 10


class _TrustingRAdam(torch.optim.RAdam):
    """The ratio compares a tensor's norm, capped, with its norm after RAdam's step.

    So, unlike textbook LARS, it leaves the steps of small tensors much as they are.
    """

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        weights = [w for group in self.param_groups for w in group["params"] if w.grad is not None]
        before = [weight.clone() for weight in weights]
        loss = super().step(closure)
        for weight, old in zip(weights, before, strict=True):
            old_norm, new_norm = old.norm().clamp(max=_MOST_NORM), weight.norm()
            weight.copy_(old.lerp(weight, torch.where(old_norm * new_norm > 0, old_norm / new_norm, 1)))
        return loss


def rangerlars(groups: list[dict[str, Any]], weight_decay: float) -> torch.optim.Optimizer:
    inner = _TrustingRAdam(groups, weight_decay=weight_decay, decoupled_weight_decay=True)
    return Lookahead(inner, k=6, alpha=0.5)
