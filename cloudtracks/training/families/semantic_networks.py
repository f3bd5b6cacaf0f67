"""U-Net, FPN and DeepLabV3 from segmentation-models-pytorch, on timm's encoders."""

from contextlib import nullcontext

import segmentation_models_pytorch as smp
import torch
from segmentation_models_pytorch.base import SegmentationHead
from segmentation_models_pytorch.decoders.deeplabv3.decoder import DeepLabV3Decoder
from torch import Tensor, nn

from cloudtracks.training.families.learner import fetching_weights
from cloudtracks.training.settings import ENCODERS, ModelSettings

_PRIOR_LOGIT = -4.0


class SemanticNetwork(nn.Module):
    """(batch, 3, rows, columns) grey levels to one logit a pixel."""

    mean: Tensor
    deviation: Tensor

    def __init__(self, settings: ModelSettings) -> None:
        super().__init__()
        self.register_buffer("mean", 255 * torch.tensor([0.485, 0.456, 0.406]).view(3, 1, 1))
        self.register_buffer("deviation", 255 * torch.tensor([0.229, 0.224, 0.225]).view(3, 1, 1))
        encoder, weights = f"tu-{ENCODERS[settings.encoder]}", settings.pretrained or None
        with fetching_weights(settings.encoder) if weights else nullcontext():
            if settings.architecture == "deeplabv3" and settings.encoder.startswith("densenet"):
                self.body = _dense_deeplab(smp.FPN(encoder, encoder_weights=weights))
            else:
                self.body = smp.create_model(settings.architecture, encoder, weights)
        # Tracks are rare. Starting from that saves the steps that it takes to learn it.
        nn.init.constant_(self.body.segmentation_head[0].bias, _PRIOR_LOGIT)

    def forward(self, image: Tensor) -> Tensor:
        return self.body((image - self.mean) / self.deviation)


def _dense_deeplab(model: smp.FPN) -> smp.FPN:
    """DeepLabV3 needs features at stride 8, and neither smp nor timm can dilate a DenseNet."""
    for block, dilation in ((3, 2), (4, 4)):
        features = model.encoder.model
        features.get_submodule(f"features_transition{block - 1}").pool = nn.Identity()
        for layer in features.get_submodule(f"features_denseblock{block}").modules():
            if isinstance(layer, nn.Conv2d) and layer.kernel_size == (3, 3):
                layer.dilation = layer.padding = (dilation, dilation)
    model.decoder = DeepLabV3Decoder(model.encoder.out_channels[-1], 256, (12, 24, 36), False, 0.5)
    model.segmentation_head = SegmentationHead(256, 1, kernel_size=1, upsampling=8)
    model.initialize()
    return model
