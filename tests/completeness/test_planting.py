"""Planted tracks have the contrast, width and place that they say, and change nothing else."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial import KDTree

from cloudtracks import lines
from cloudtracks.composites.channels import microphysics_from_paper
from cloudtracks.composites.scene import Flag
from cloudtracks.measure.planting import Ground
from cloudtracks.measure.recovery import recovery_rows
from cloudtracks.modis.geometry import across_km
from tests.drawn import line, scenes

OWN = line((500, 20), (800, 200))


@pytest.fixture(scope="module")
def ground():
    (scene,) = scenes()
    scene.flags[:, :300] = Flag.OCEAN | Flag.VALID
    stretch = np.array([np.linspace(*ends, 256) for ends in ((0, 100), (0, 24), (270, 298))])
    return Ground(replace(scene, stretch=stretch), [OWN.points])


@pytest.mark.parametrize("seed", range(3))
def test_tracks_lie_in_low_cloud_and_apart(ground, seed):
    tracks = ground.scatter(np.random.default_rng(seed))
    paths = [np.column_stack([across_km(OWN.points[:, 0]), OWN.points[:, 1]])]
    paths += [track.path[track.under(ground.valid)] for track in tracks]
    assert len(tracks) > 8
    for number in range(1, len(paths)):
        assert KDTree(np.concatenate(paths[:number])).query(paths[number])[0].min() > 20
    bare = [channel.levels.copy() for channel in ground.scene.channels]
    scene = ground.showing(tracks)
    assert all(
        (old == channel.levels).all() for old, channel in zip(bare, ground.scene.channels, strict=True)
    )
    changed = scene.channels[1].levels != bare[1]
    assert changed.any() and not changed[:, :297].any() and (scene.channels[2].levels == bare[2]).all()
    assert (scene.image[..., 1] >= 128).all() and (scene.image[..., 1][~changed] == 128).all()


def test_the_catalogues_measurement_gives_back_what_was_planted(ground):
    tracks = ground.scatter(np.random.default_rng(5))
    traced = [[lines.Line(lines.resample(t.pixels[t.under(ground.valid)], 4), 0.9)] for t in tracks[1:]]
    missed, *rows = recovery_rows(ground, tracks, ground.showing(tracks), [*traced, [OWN]])
    assert missed["found"] == [] and all(len(row["found"]) == 1 for row in rows)
    clear = [
        (row, *row["found"]) for row in rows if row["view_zenith_deg"] < 45 and row["low_cloud_share"] == 1
    ]
    assert len(clear) >= 3
    for row, found in clear:
        assert found["length_km"] == pytest.approx(row["length_km"], rel=0.05)
        assert found["width_km"] == pytest.approx(row["width_km"], rel=0.25)
        # A Gaussian's mean within its width is 0.81 of its peak.
        assert found["green_track"] / found["green_beside"] - 1 == pytest.approx(
            0.8 * row["contrast"], rel=0.2
        )


def test_the_paper_recipes_temperature_rises_as_the_reflectance_would(ground):
    red, green, blue = ground.scene.channels
    warm = replace(green, units="K", levels=np.full_like(green.levels, 20000))
    paper = Ground(replace(ground.scene, recipe="paper", channels=[red, warm, blue]), [OWN.points])
    track = max(ground.scatter(np.random.default_rng(5)), key=lambda track: track.contrast)
    sun = np.full(red.levels.shape, 0.9, np.float32)
    old, new = (
        microphysics_from_paper(scene.channels, "terra", sun)[1].values()
        for scene in (paper.scene, paper.showing([track]))
    )
    assert abs(new / old - ground.showing([track]).channels[1].values() / green.values()).max() < 0.01
    assert (new / old).max() > 1.1
