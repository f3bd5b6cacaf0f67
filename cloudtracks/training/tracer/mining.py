"""Find the natural cloud that a network takes for tracks, so that it can be shown more of it."""

import cv2
import numpy as np
import torch

from cloudtracks.detect.tracer import maps
from cloudtracks.detect.tracer.detector import predict_maps
from cloudtracks.training.tracer.backgrounds import Background
from cloudtracks.training.tracer.crops import SIDE
from cloudtracks.training.tracer.network import TracerNetwork

_AROUND_CELLS = 17
# Summed over those cells, a line of certainty 1 gives about 24, so this is a short or doubtful one.
_LEAST_RESPONSE = 2.0
_MOST_PER_SKY = 4
_PIECE = SIDE + 96


@torch.no_grad()
def misleading_pieces(network: TracerNetwork, sky: Background) -> list[Background]:
    """The worse a mistake, the more often its piece is in the list."""
    output = predict_maps(
        sky.layers[..., :3], lambda image: network(torch.from_numpy(image)).sigmoid().numpy()
    )
    response = cv2.boxFilter(output[maps.TRACK] ** 2, -1, (_AROUND_CELLS,) * 2, normalize=False)
    pieces = []
    for _ in range(_MOST_PER_SKY):
        _, worst, _, place = cv2.minMaxLoc(response)
        if worst < _LEAST_RESPONSE:
            break
        column, row = (cell * maps.STRIDE - _PIECE // 2 for cell in place)
        pieces += [sky.cut(row, column, _PIECE)] * min(4, int(np.ceil(worst / 4)))
        cv2.circle(response, place, 2 * _AROUND_CELLS, 0, -1)
    return pieces
