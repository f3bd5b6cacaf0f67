"""From L1B files to whole tracks, with the starter model."""

from datetime import timedelta

import numpy as np
import pytest

from cloudtracks.modis.names import GranuleName
from cloudtracks.scan import ScanSettings, scan
from cloudtracks.simulate.granules import Granule
from tests.drawn import BEFORE_MIDNIGHT, ROWS, SCANS, part_of
from tests.granules import offsets_km, plant, plume, table

PLUMES = [
    plume((-500, 100), (-420, 230), (-380, 400)),
    plume((0, 400), (-30, 250), (-120, 90)),
    plume((150, 150), (450, 330)),
    plume((700, 90), (640, 380), head_width_km=5),
]


@pytest.mark.slow
def test_tracks_across_midnight_are_whole_after_two_separate_scans(tmp_path):
    planted = plant(PLUMES, lon=-170, scans=2 * SCANS)
    swath, scene = planted.overpass.swath(BEFORE_MIDNIGHT), planted.scene
    for index in (1, 0):
        name = GranuleName("MOD021KM", BEFORE_MIDNIGHT + timedelta(minutes=5 * index), "061", "2017001000000")
        channels = (
            c[ROWS * index : ROWS * (index + 1)] for c in (scene.visible, scene.shortwave, scene.kelvin)
        )
        Granule.showing(name, part_of(swath, index), *channels).write(tmp_path / str(index))
        scan(ScanSettings(source=tmp_path / str(index), out=tmp_path / "out", workers=1))
    tracks = table(tmp_path / "out", "tracks")
    for truth in planted.truth():
        (track,) = (t for t in tracks.itertuples() if np.median(offsets_km(t.geometry, truth)[0]) < 5)
        assert len(track.piece_ids.split()) == 2 and "seam" not in (track.head_stop, track.tail_stop)
        assert track.length_km == pytest.approx(offsets_km(track.geometry, truth)[1], rel=0.15)
