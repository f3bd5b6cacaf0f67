"""Find ship tracks in MODIS imagery, catalogue them, and measure how they change.

The everyday functions are here. Each is imported when it is first used.

Example:
    ```python
    import cloudtracks

    tracks = cloudtracks.read_tracks("catalogue", start=2016, end=2016)
    monthly = cloudtracks.rates("catalogue", by="month")
    ```

To make a catalogue, give a `ScanSettings` to `cloudtracks.scan.scan`.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from cloudtracks import analysis, scan
    from cloudtracks.analysis import (
        Selection,
        change_map,
        cloud_effects,
        compare,
        control_area,
        density,
        pattern_frequency,
        plots,
        rates,
        read_clouds,
        read_grids,
        read_segments,
        read_tracks,
    )
    from cloudtracks.analysis.clouds import sample_clouds
    from cloudtracks.analysis.completeness.recall import recall
    from cloudtracks.analysis.completeness.run import measure_completeness
    from cloudtracks.analysis.export import export
    from cloudtracks.analysis.report import write_report
    from cloudtracks.analysis.reviews.scores import review_scores
    from cloudtracks.analysis.ships.rows import read_ships
    from cloudtracks.analysis.ships.statistics import chance_matches, link_changes, ship_shares
    from cloudtracks.catalogue.reader import read_exposure
    from cloudtracks.catalogue.status import read_status
    from cloudtracks.composites.scene import read_composite
    from cloudtracks.detect.bundle import Bundle
    from cloudtracks.detect.detector import load_detector
    from cloudtracks.detect.pictures import find_tracks
    from cloudtracks.errors import CloudtracksError
    from cloudtracks.images import read_image
    from cloudtracks.regions import parse_region
    from cloudtracks.release.run import publish
    from cloudtracks.scan import ScanSettings
    from cloudtracks.scan.estimate import estimate
    from cloudtracks.scan.threshold import change_threshold
    from cloudtracks.ships.request import era5_request
    from cloudtracks.ships.run import match_ships

_MODULES = {"analysis": "analysis", "plots": "analysis.plots", "scan": "scan"}
_HOMES = {
    **dict.fromkeys(("Selection", "rates", "compare", "density", "cloud_effects"), "analysis"),
    **dict.fromkeys(("read_tracks", "read_segments", "read_grids", "read_clouds"), "analysis"),
    **dict.fromkeys(("change_map", "control_area", "pattern_frequency"), "analysis"),
    "sample_clouds": "analysis.clouds",
    "measure_completeness": "analysis.completeness.run",
    "recall": "analysis.completeness.recall",
    "change_threshold": "scan.threshold",
    "match_ships": "ships.run",
    "era5_request": "ships.request",
    "read_ships": "analysis.ships.rows",
    **dict.fromkeys(("ship_shares", "chance_matches", "link_changes"), "analysis.ships.statistics"),
    "export": "analysis.export",
    "write_report": "analysis.report",
    "review_scores": "analysis.reviews.scores",
    "publish": "release.run",
    "read_exposure": "catalogue.reader",
    "read_status": "catalogue.status",
    "read_composite": "composites.scene",
    "Bundle": "detect.bundle",
    "load_detector": "detect.detector",
    "find_tracks": "detect.pictures",
    "CloudtracksError": "errors",
    "read_image": "images",
    "parse_region": "regions",
    "ScanSettings": "scan",
    "estimate": "scan.estimate",
}
__all__ = [
    "Bundle",
    "CloudtracksError",
    "ScanSettings",
    "Selection",
    "analysis",
    "chance_matches",
    "change_map",
    "change_threshold",
    "cloud_effects",
    "compare",
    "control_area",
    "density",
    "era5_request",
    "estimate",
    "export",
    "find_tracks",
    "link_changes",
    "load_detector",
    "match_ships",
    "measure_completeness",
    "parse_region",
    "pattern_frequency",
    "plots",
    "publish",
    "rates",
    "read_clouds",
    "read_composite",
    "read_exposure",
    "read_grids",
    "read_image",
    "read_segments",
    "read_ships",
    "read_status",
    "read_tracks",
    "recall",
    "review_scores",
    "sample_clouds",
    "scan",
    "ship_shares",
    "write_report",
]


def __getattr__(name: str) -> Any:
    if name in _MODULES:
        return import_module(f"{__name__}.{_MODULES[name]}")
    if name in _HOMES:
        return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
