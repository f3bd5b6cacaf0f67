"""Catalogues of lines that are known exactly: measured and published as a scan's are, with no detector."""

import sys
from dataclasses import fields
from datetime import UTC, datetime, timedelta

import numpy as np

from cloudtracks import lines
from cloudtracks.catalogue.description import Description, Model
from cloudtracks.catalogue.writer import CatalogueWriter
from cloudtracks.composites.channels import StoredChannel
from cloudtracks.composites.scene import Flag, Scene
from cloudtracks.measure.tracks import measure_scene
from cloudtracks.modis.geolocation import Swath
from cloudtracks.modis.geometry import COLUMNS
from cloudtracks.modis.names import GranuleName
from cloudtracks.simulate.orbit import Overpass

SCANS = 24
ROWS = 10 * SCANS
# The last granule of June, which is near noon at 170°W.
BEFORE_MIDNIGHT = datetime(2016, 6, 30, 23, 55, tzinfo=UTC)
ABOUT = Description(
    model=Model(id="drawn", kind="tracer", trained_on="", parameters={"min_score": 0.4}, files={}),
    recipe="day-microphysics",
    holds_simulated_data=True,
)


def line(*corners, score=0.9, head_known=False):
    return lines.Line(lines.resample(np.array(corners, float), 4), score, head_known)


def part_of(swath, index):
    """One of the granules of a longer swath."""
    return Swath(
        *(getattr(swath, f.name)[2 * SCANS * index : 2 * SCANS * (index + 1)] for f in fields(Swath))
    )


def scenes(count=1, start=BEFORE_MIDNIGHT, lon=-170, lat=30, product="MOD021KM", production="2017001000000"):
    """Granules that follow each other, all of even low cloud."""
    swath = Overpass(lon, lat, scans=SCANS * count).swath(start)
    return [
        Scene(
            GranuleName(product, start + timedelta(minutes=5 * index), "061", production),
            ABOUT.recipe,
            np.full((ROWS, COLUMNS, 3), 128, np.uint8),
            [
                StoredChannel("even", units, np.full((ROWS, COLUMNS), level, np.uint16), 0.02, -100)
                for units, level in (("%", 7500), ("%", 5600), ("K", 19200))
            ],
            np.full((ROWS, COLUMNS), Flag.OCEAN | Flag.VALID | Flag.LOW_CLOUD, np.uint8),
            part_of(swath, index),
            True,
        )
        for index in range(count)
    ]


def record(scene, *found):
    return measure_scene(scene, [[one] for one in found], ABOUT.model.id)


def publish(folder, *records, regions=(), about=ABOUT):
    writer = CatalogueWriter(folder, about, regions)
    writer.put(*records)
    writer.publish()
    return folder


def command(monkeypatch, capsys, *arguments):
    """Run the command line in this process. Returns its exit status and all that it printed."""
    from cloudtracks.cli.app import main

    monkeypatch.setattr(sys, "argv", ["cloudtracks", *map(str, arguments)])
    try:
        main()
    except SystemExit as stopped:
        return stopped.code, "".join(capsys.readouterr())
