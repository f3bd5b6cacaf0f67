"""Rates, changes, maps and cloud properties from a catalogue, as plain GeoDataFrames and xarray objects.

Each function takes a catalogue's folder or address, and the options of `Selection`. Figures are in
`cloudtracks.analysis.plots`.
"""

from cloudtracks.analysis.cells import change_map
from cloudtracks.analysis.change import compare
from cloudtracks.analysis.effects import cloud_effects, read_clouds
from cloudtracks.analysis.frequency import pattern_frequency
from cloudtracks.analysis.maps import density, read_grids
from cloudtracks.analysis.selection import Selection
from cloudtracks.analysis.tracks import read_segments, read_tracks
from cloudtracks.analysis.trends import rates
from cloudtracks.analysis.zones import control_area

__all__ = [
    "Selection",
    "change_map",
    "cloud_effects",
    "compare",
    "control_area",
    "density",
    "pattern_frequency",
    "rates",
    "read_clouds",
    "read_grids",
    "read_segments",
    "read_tracks",
]
