"""The losses of the paper's section 4.4.2."""

from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits as entropy

# A pixel that is more than 95% sure and wrong is taken for a labelling error, and stops pulling.
TRIM = 3.0

_FOCAL_POWER = 2


def paper_loss(logits: Tensor, target: Tensor) -> Tensor:
    """Trimmed BCE, trimmed focal and log Dice. Dice is taken on the masks that are not empty."""
    found = logits.sigmoid()
    pixels = entropy(logits, target, reduction="none")
    focal = (found - target).abs() ** _FOCAL_POWER * pixels
    overlap, area, true = ((planes).sum((2, 3)) for planes in (found * target, found, target))
    log_dice = ((2 * overlap + 1) / (area + true + 1)).log()
    labelled = true > 0
    return (
        pixels.clamp(max=TRIM).mean()
        + focal.clamp(max=TRIM).mean()
        - (log_dice * labelled).sum() / labelled.sum().clamp(min=1)
    )
