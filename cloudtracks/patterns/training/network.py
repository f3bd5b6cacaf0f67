"""The pattern network, which draws masks and gates them, with the paper's loss and optimiser."""

import logging
from contextlib import nullcontext
from typing import Any, Self

import timm
import torch
from pytorch_optimizer import Lookahead
from torch import Tensor, nn
from torch.nn.functional import avg_pool2d
from torch.nn.functional import binary_cross_entropy_with_logits as entropy

from cloudtracks.patterns.masks import PATTERNS
from cloudtracks.patterns.training.settings import MemberSettings
from cloudtracks.training.settings import ENCODERS
from cloudtracks.training.weights import fetching_weights

# A pattern covers about a seventh of the average image.
_PRIOR_LOGIT = -1.8
_LIGHT_WIDTH = 64
# The share of an image over which a mask's peak is averaged.
_PEAK_SHARE = 0.1

# A pixel that is more than 95% sure and wrong is taken for a labelling error, and stops pulling.
TRIM = 3.0

_FOCAL_POWER = 2

_MOST_NORM = 10


class PatternNetwork(nn.Module):
    """(batch, 3, rows, columns) grey levels to the logits of the eight planes that `maps.Network` gives."""

    mean: Tensor
    deviation: Tensor
    encoder: Any

    def __init__(self, settings: MemberSettings, pretrained: bool) -> None:
        super().__init__()
        self.register_buffer("mean", 255 * torch.tensor([0.485, 0.456, 0.406]).view(3, 1, 1))
        self.register_buffer("deviation", 255 * torch.tensor([0.229, 0.224, 0.225]).view(3, 1, 1))
        self._grey = settings.picture == "grey"
        levels = 4 if settings.decoder == "light" else 5
        logging.getLogger("timm").setLevel(logging.ERROR)  # It warns that ImageNet's own head goes unused.
        with fetching_weights(settings.encoder) if pretrained else nullcontext():
            self.encoder = timm.create_model(
                ENCODERS[settings.encoder], pretrained, features_only=True, out_indices=range(levels)
            )
        features = self.encoder.feature_info
        if hasattr(self.encoder, "blocks"):  # timm would run these past the last level that was asked for
            self.encoder.blocks = self.encoder.blocks[: features.get("stage")[-1]]
        self.decoder, width = _decoder(settings, features.channels())
        side = 3 if settings.decoder == "unet" else 1
        self.head = nn.Conv2d(width, len(PATTERNS), side, padding=side // 2)
        assert self.head.bias is not None
        nn.init.constant_(self.head.bias, _PRIOR_LOGIT)
        self.classifier = Classifier(features.channels()[-1])
        self._finest = self._weights_down_to(settings.frozen_stride) if settings.pretrained else set()
        self.freeze_encoder(False)

    def logits(self, image: Tensor) -> tuple[Tensor, Tensor]:
        """The masks' and the classifier's. No gradient passes between the two, so they are trained apart."""
        if self._grey:  # The red channel stands for all three, by broadcasting.
            image = image[:, :1]
        planes = (image - self.mean) / self.deviation
        features = self.encoder(planes.contiguous(memory_format=torch.channels_last))
        masks = self.head(self.decoder([image, *features]))
        return masks, self.classifier(features[-1].detach(), masks.detach())

    def forward(self, image: Tensor) -> Tensor:
        masks, presence = self.logits(image)
        return torch.cat([masks, presence[..., None, None].expand_as(masks)], dim=1)

    def freeze_encoder(self, frozen: bool) -> None:
        for name, weight in self.encoder.named_parameters():
            weight.requires_grad_(not frozen and name not in self._finest)
        self.train(self.training)

    def train(self, mode: bool = True) -> Self:
        """A frozen layer keeps its statistics too."""
        super().train(mode)
        for layer in self.encoder.modules():
            if isinstance(layer, nn.BatchNorm2d) and not layer.weight.requires_grad:
                layer.eval()
        return self

    def _weights_down_to(self, stride: int) -> set[str]:
        """Whatever the architecture, these are the weights that the features at that stride depend on."""
        if not stride:
            return set()
        level = self.encoder.feature_info.reduction().index(stride)
        names, weights = zip(*self.encoder.named_parameters(), strict=True)
        found = self.encoder.eval()(torch.zeros(1, 3, 64, 64))[level]
        gradients = torch.autograd.grad(found.sum(), weights, allow_unused=True)
        return {name for name, gradient in zip(names, gradients, strict=True) if gradient is not None}


class Classifier(nn.Module):
    """Whether each pattern is in the image, from the encoder's last features and the peak of each mask."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        last = nn.Linear(64, len(PATTERNS))
        nn.init.zeros_(last.weight)
        self.scene = nn.Sequential(
            nn.BatchNorm1d(2 * channels), nn.Dropout(0.5), nn.Linear(2 * channels, 64), nn.ReLU(), last
        )
        self.peaks = nn.Linear(len(PATTERNS), len(PATTERNS))
        nn.init.eye_(self.peaks.weight)
        nn.init.constant_(self.peaks.bias, 0.7)

    def forward(self, features: Tensor, masks: Tensor) -> Tensor:
        pooled = torch.cat([features.mean((2, 3)), features.amax((2, 3))], dim=1)
        flat = masks.flatten(2)
        peaks = flat.topk(max(1, int(_PEAK_SHARE * flat.shape[2]))).values.mean(2)
        return self.peaks(peaks) + self.scene(pooled)


class LightDecoder(nn.Module):
    """Ours, for CPUs. The labels are large boxes, so it draws at stride 16 and spends its work on context."""

    def __init__(self, fine: int, coarse: int) -> None:
        super().__init__()
        self.fine, self.coarse = _layer(fine, 1), _layer(coarse, 1)
        self.near = nn.ModuleList([_layer(_LIGHT_WIDTH, 3), _layer(_LIGHT_WIDTH, 3, 2)])
        self.whole = nn.Conv2d(2 * _LIGHT_WIDTH, _LIGHT_WIDTH, 1)
        self.far = _layer(_LIGHT_WIDTH, 3, 4)

    def forward(self, features: list[Tensor]) -> Tensor:
        mixed = avg_pool2d(self.fine(features[-2]), 2) + self.coarse(features[-1])
        for layer in self.near:
            mixed = mixed + layer(mixed)
        pooled = torch.cat([mixed.mean((2, 3), keepdim=True), mixed.amax((2, 3), keepdim=True)], dim=1)
        mixed = mixed + 0.3 * self.whole(pooled)
        return mixed + self.far(mixed)


def _layer(channels: int, side: int, dilation: int = 1) -> nn.Module:
    conv = nn.Conv2d(
        channels, _LIGHT_WIDTH, side, padding=dilation * (side // 2), dilation=dilation, bias=False
    )
    return nn.Sequential(conv, nn.BatchNorm2d(_LIGHT_WIDTH), nn.ReLU(inplace=True))


def _decoder(settings: MemberSettings, channels: list[int]) -> tuple[nn.Module, int]:
    """A decoder, and how many channels it gives."""
    if settings.decoder == "light":
        return LightDecoder(*channels[-2:]), _LIGHT_WIDTH
    from segmentation_models_pytorch.base.initialization import initialize_decoder
    from segmentation_models_pytorch.decoders.fpn.decoder import FPNDecoder
    from segmentation_models_pytorch.decoders.unet.decoder import UnetDecoder

    if settings.decoder == "fpn":
        decoder, width = FPNDecoder([3, *channels]), 128
    else:
        decoder, width = UnetDecoder([3, *channels], (256, 128, 64, 32, 16)), 16
    initialize_decoder(decoder)
    return decoder, width


def paper_loss(logits: Tensor, target: Tensor) -> Tensor:
    """The paper's section 4.4.2: trimmed BCE, trimmed focal, and log Dice of the masks that are not empty."""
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


class _TrustingRAdam(torch.optim.RAdam):
    """The ratio compares a tensor's norm, capped, with its norm after RAdam's step.

    So, unlike textbook LARS, it leaves the steps of small tensors much as they are.
    """

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        weights = [w for group in self.param_groups for w in group["params"] if w.grad is not None]
        before = [torch.empty_like(weight) for weight in weights]
        # These take every tensor in one call, where a loop would keep a GPU waiting.
        torch._foreach_copy_(before, weights)
        loss = super().step(closure)
        old, new = (torch.stack(torch._foreach_norm(tensors)) for tensors in (before, weights))
        trust = torch.where(old * new > 0, old.clamp(max=_MOST_NORM) / new, 1)
        torch._foreach_lerp_(weights, before, (1 - trust).tolist())
        return loss


def rangerlars(groups: list[dict[str, Any]], weight_decay: float) -> torch.optim.Optimizer:
    """The paper's optimiser: Lookahead around RAdam with a trust ratio for each tensor."""
    inner = _TrustingRAdam(groups, weight_decay=weight_decay, decoupled_weight_decay=True)
    return Lookahead(inner, k=6, alpha=0.5)
