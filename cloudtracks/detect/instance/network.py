"""Build mmdet's models from mmdet's own configurations, and run them."""

import logging
import warnings
from collections.abc import Iterator
from importlib.resources import files
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from cloudtracks.detect.tiles import pad_to
from cloudtracks.errors import CloudtracksError, needs_extra

with needs_extra("mmdet"), warnings.catch_warnings(action="ignore"):
    import torch
    from safetensors.torch import load_file

    from cloudtracks.detect.instance.gpu import UnusableGpu, has_usable_gpu
    from cloudtracks.detect.instance.operators import install

    install()
    from mmdet.registry import MODELS
    from mmdet.structures import DetDataSample
    from mmdet.structures.mask import BitmapMasks
    from mmdet.utils import register_all_modules
    from mmengine import Config, MMLogger
    from mmengine.structures import InstanceData

warnings.filterwarnings("ignore", "torch.meshgrid: in an upcoming release")  # mmdet's call, not ours

# A bundle chooses among these by name. It holds no configuration, because mmdet executes those.
_CONFIGS = {
    "solov2": "solov2/solov2_r101-dcn_fpn_ms-3x_coco.py",
    "maskrcnn": "_base_/models/mask-rcnn_r50_fpn.py",
}
_DEPTHS = {"resnet18": 18, "resnet50": 50, "resnet101": 101}
_LONG_SIDE = 1333 / 800
_SIDE_MULTIPLE = 32


def build(architecture: str, encoder: str) -> Any:
    """A one-class model with no weights yet. On ResNet-18 it is a miniature, for trials on a CPU."""
    if architecture not in _CONFIGS or encoder not in _DEPTHS:
        raise CloudtracksError(f"This version has no instance model '{architecture}-{encoder}'.")
    register_all_modules()
    config = Config.fromfile(str(files("mmdet") / ".mim" / "configs" / _CONFIGS[architecture])).model
    config.backbone.update(depth=_DEPTHS[encoder], init_cfg=None)
    config.data_preprocessor.bgr_to_rgb = False
    heads = (
        [config.mask_head]
        if architecture == "solov2"
        else [config.roi_head.bbox_head, config.roi_head.mask_head]
    )
    for head in heads:
        head.num_classes = 1
    if encoder == "resnet18":
        _shrink(config)
    with warnings.catch_warnings(action="ignore"):
        return MODELS.build(config)


def initialise(model: Any) -> None:
    """mmdet's own random start, without its log of every layer."""
    MMLogger.get_current_instance().setLevel("ERROR")
    model.init_weights()


def load(architecture: str, encoder: str, weights: Path, threads: int) -> Any:
    """A trained model, on the GPU if there is one."""
    if threads:
        torch.set_num_threads(threads)
    model = build(architecture, encoder)
    try:
        model.load_state_dict(load_file(weights))
    except RuntimeError as error:
        raise CloudtracksError(f"{weights} does not fit the model '{architecture}-{encoder}'.") from error
    try:
        device = "cuda" if has_usable_gpu() else "cpu"
    except UnusableGpu as error:
        logging.getLogger(__name__).warning("%s The model runs on the CPU.", error)
        device = "cpu"
    return model.to(device).eval()


def _shrink(config: Any) -> None:
    """Narrow every head to 64 channels, and expect images of about 250 pixels."""
    config.backbone.update(dcn=None, stage_with_dcn=(False,) * 4, norm_eval=False, frozen_stages=-1)
    config.neck.update(in_channels=[64, 128, 256, 512], out_channels=64)
    if "mask_head" in config:
        ranges = ((1, 24), (12, 48), (24, 96), (48, 192), (96, 2048))
        config.mask_head.update(in_channels=64, feat_channels=64, stacked_convs=2)
        config.mask_head.update(num_grids=[12, 10, 8, 6, 4], scale_ranges=ranges)
        config.mask_head.mask_feature_head.update(feat_channels=32, out_channels=32, conv_cfg=None)
        config.mask_head.mask_feature_head.norm_cfg.num_groups = 8
        return
    config.rpn_head.update(in_channels=64, feat_channels=64)
    config.roi_head.bbox_roi_extractor.out_channels = config.roi_head.mask_roi_extractor.out_channels = 64
    config.roi_head.bbox_head.update(in_channels=64, fc_out_channels=128)
    config.roi_head.mask_head.update(in_channels=64, conv_out_channels=64, num_convs=2)
    config.train_cfg.rcnn.sampler.num = 48
    for proposals in (config.train_cfg.rpn_proposal, config.test_cfg.rpn):
        proposals.update(nms_pre=200, max_per_img=60)


def resized(piece: np.ndarray, short_side: float, size: int) -> np.ndarray:
    """Keep the proportions, and the long side within 1333/800 of `size`."""
    scale = min(short_side / min(piece.shape[:2]), _LONG_SIDE * size / max(piece.shape[:2]))
    return cv2.resize(piece, [max(1, round(side * scale)) for side in piece.shape[1::-1]])


def normalised(model: Any, images: list[np.ndarray]) -> torch.Tensor:
    """One batch on the model's device, padded to multiples of 32."""
    mean, deviation = model.data_preprocessor.mean, model.data_preprocessor.std
    largest = (max(image.shape[axis] for image in images) for axis in (0, 1))
    sides = [side + -side % _SIDE_MULTIPLE for side in largest]
    batch = torch.zeros(len(images), *sides, 3, device=mean.device).permute(0, 3, 1, 2)
    for slot, image in zip(batch, images, strict=True):
        planes = torch.from_numpy(image).to(mean.device).permute(2, 0, 1)
        slot[:, : image.shape[0], : image.shape[1]] = (planes - mean) / deviation
    return batch


def annotated(masks: np.ndarray, batch: torch.Tensor) -> DetDataSample:
    """mmdet's form of one image's (tracks, rows, columns) masks. There may be none."""
    padded = tuple(batch.shape[2:])
    corners = np.array([cv2.boundingRect(mask) for mask in masks], np.float32).reshape(-1, 4)
    corners[:, 2:] += corners[:, :2]
    sample = DetDataSample(
        metainfo={"img_shape": masks.shape[1:], "pad_shape": padded, "batch_input_shape": padded}
    )
    sample.gt_instances = InstanceData(
        bboxes=torch.from_numpy(corners).to(batch.device),
        labels=torch.zeros(len(masks), dtype=torch.long, device=batch.device),
        masks=BitmapMasks(masks, *masks.shape[1:]).pad(padded),
    )
    return sample


def find_masks(
    model: Any, piece: np.ndarray, tile: tuple[int, int], size: int, threshold: float
) -> Iterator[tuple[np.ndarray, float]]:
    """The mask and score of each instance in one tile."""
    padded = pad_to(piece, tile)
    small = resized(padded, size, size)
    batch = normalised(model, [small])
    facts = {
        "img_shape": small.shape[:2],
        "ori_shape": padded.shape[:2],
        "batch_input_shape": batch.shape[2:],
        "scale_factor": (small.shape[1] / padded.shape[1], small.shape[0] / padded.shape[0]),
    }
    with torch.no_grad():
        found = model.predict(batch, [DetDataSample(metainfo=facts)])[0].pred_instances
    for mask, score in zip(found.masks, found.scores.tolist(), strict=True):
        if score >= threshold and (inside := mask[: piece.shape[0], : piece.shape[1]]).any():
            yield inside.cpu().numpy(), score
