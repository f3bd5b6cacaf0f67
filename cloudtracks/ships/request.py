"""The requests to the Copernicus Climate Data Store for the ERA5 winds that a catalogue needs."""

import math
from collections import defaultdict
from datetime import UTC, date, datetime
from pathlib import Path
from pprint import pformat

import numpy as np
import shapely
from pyarrow import compute

from cloudtracks.catalogue.description import Description
from cloudtracks.catalogue.reader import read_file
from cloudtracks.dates import Day
from cloudtracks.errors import CloudtracksError
from cloudtracks.ships.courses import REACH_KM
from cloudtracks.ships.ground import box_around
from cloudtracks.ships.overpasses import Overpasses
from cloudtracks.ships.run import chosen_days
from cloudtracks.ships.winds import LEVEL_HPA
from cloudtracks.storage import files

_SCRIPT = """# ERA5 winds for `cloudtracks ships`. This needs cdsapi, and a Climate Data Store account.
import cdsapi

common = {common}
requests = {requests}
client = cdsapi.Client()
for name, request in requests.items():
    client.retrieve("reanalysis-era5-pressure-levels", common | request, name)"""


def era5_request(
    catalogue: str | Path, start: Day | None = None, end: Day | None = None, level: float | None = None
) -> str:
    """A Python script that downloads the hourly ERA5 winds that `match_ships` needs, a file for each month.

    Args:
        catalogue: A catalogue's folder or s3:// address.
        start: The first year, month or day to cover.
        end: The last, which is included.
        level: The pressure level in hPa. The default is 950.

    Example:
        ```python
        from cloudtracks import era5_request

        print(era5_request("catalogue", start=2016, end=2016))
        ```
    """
    folder, (first, last) = files.locate(catalogue), chosen_days(start, end)
    days: dict[str, set[date]] = defaultdict(set)
    places: dict[str, list[np.ndarray]] = defaultdict(list)
    with files.explained(folder):
        Description.read(folder)
        overpasses = Overpasses(folder)
        for month in (own for own in overpasses.months if own.last >= first and own.first <= last):
            outlines = read_file(month, ["granule_id", "geometry"])
            for overpass in (own for own in overpasses.of(month) if first <= own.start.date() <= last):
                names = [granule["granule_id"] for granule in overpass.granules]
                shapes = outlines.filter(compute.field("granule_id").isin(names))["geometry"].to_numpy()
                corners = shapely.get_coordinates(shapely.from_wkb(shapes)).round() @ np.array([1, 1j])
                since, until = overpass.wind_seconds
                for seconds in (*np.arange(since - 3600, until, 86400), until + 3600):
                    day = datetime.fromtimestamp(seconds, UTC).date()
                    days[f"{day:%Y-%m}"].add(day)
                    places[f"{day:%Y-%m}"].append(np.unique(corners))
    if not days:
        raise CloudtracksError(f"{folder} has no scanned granules on those days.")
    requests = {}
    for name, own in sorted(days.items()):
        when = {"year": [name[:4]], "month": [name[5:]], "day": [f"{day:%d}" for day in sorted(own)]}
        for suffix, area in _areas(np.concatenate(places[name])).items():
            requests[f"era5-{name}{suffix}.nc"] = when | {"area": area}
    common = {
        "product_type": ["reanalysis"],
        "variable": ["u_component_of_wind", "v_component_of_wind"],
        "pressure_level": [f"{level or LEVEL_HPA:g}"],
        "time": [f"{hour:02d}:00" for hour in range(24)],
        "data_format": "netcdf",
        "download_format": "unarchived",
    }
    style = {"common": common, "requests": requests}
    return _SCRIPT.format(
        **{name: pformat(own, width=100, compact=True, sort_dicts=False) for name, own in style.items()}
    )


def _areas(places: np.ndarray) -> dict[str, list[int]]:
    """North, west, south and east, in two parts across 180°."""
    west, south, east, north = box_around(places, REACH_KM)
    top, bottom, left = math.ceil(north), math.floor(south), (math.floor(west) + 180) % 360 - 180
    right = left + math.ceil(east) - math.floor(west)
    if right - left >= 360:
        return {"": [top, -180, bottom, 180]}
    if right <= 180:
        return {"": [top, left, bottom, right]}
    return {"-east": [top, left, bottom, 180], "-west": [top, -180, bottom, right - 360]}
