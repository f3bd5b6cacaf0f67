"""Read the granules that CMR lists (UMM-G), keeping whatever a damaged entry still says."""

import re
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

import numpy as np
import shapely

from cloudtracks.modis.names import GranuleName
from cloudtracks.regions import Area, great_circle_polygon

# A swath bulges past the great circles between its listed corners.
MARGIN_DEGREES = 1.0


@dataclass(frozen=True)
class RemoteGranule:
    """A listed file. `size` is in bytes and exact; `checksum` is (algorithm, value)."""

    name: GranuleName
    filename: str
    url: str | None = None
    size: int | None = None
    checksum: tuple[str, str] | None = None
    night: bool = False
    footprint: Area | None = None
    s3_url: str | None = None


def dig(value: Any, *keys: str) -> Any:
    """The value under nested keys, or None."""
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def read_record(item: Any, product: str) -> RemoteGranule | None:
    """Read one item of a search for `product`; None if it has neither a file name nor a start time."""
    umm = dig(item, "umm")
    data = dig(umm, "DataGranule")
    files = _dicts(dig(data, "ArchiveAndDistributionInformation"))
    url = _link(umm, "GET DATA", "https://", "http://")

    labels = [entry.get("Identifier") for entry in _dicts(dig(data, "Identifiers"))]
    labels += [url, *(file.get("Name") for file in files), dig(umm, "GranuleUR")]
    for filename in (_basename(str(label)) for label in labels):
        if name := GranuleName.parse(filename):
            break
    else:
        if not (name := _name_from_time(umm, product)):
            return None
        filename = name.filename

    file = next((file for file in files if file.get("Name") == filename), files[0] if files else {})
    size = file.get("SizeInBytes")  # `Size` is rounded, and its MB may be 1000² or 1024² bytes
    algorithm, value = dig(file, "Checksum", "Algorithm"), dig(file, "Checksum", "Value")
    return RemoteGranule(
        name,
        filename,
        url,
        size=size if isinstance(size, int) and size > 0 else None,
        checksum=(str(algorithm), str(value)) if algorithm and value else None,
        night=str(dig(data, "DayNightFlag")).lower() == "night",
        footprint=_footprint(dig(umm, "SpatialExtent", "HorizontalSpatialDomain", "Geometry")),
        s3_url=_link(umm, "GET DATA VIA DIRECT ACCESS", "s3://"),
    )


def _link(umm: Any, kind: str, *schemes: str) -> str | None:
    links = [str(link.get("URL")) for link in _dicts(dig(umm, "RelatedUrls")) if link.get("Type") == kind]
    links = [link for link in links if link.lower().startswith(schemes)]
    return min(links, key=lambda link: not _basename(link).endswith((".hdf", ".nc")), default=None)


def _dicts(value: Any) -> list[dict[str, Any]]:
    return [entry for entry in value if isinstance(entry, dict)] if isinstance(value, list) else []


def _basename(link: str) -> str:
    return re.split(r"[/\\]", link.partition("?")[0])[-1]


def _name_from_time(umm: Any, product: str) -> GranuleName | None:
    try:
        start = datetime.fromisoformat(dig(umm, "TemporalExtent", "RangeDateTime", "BeginningDateTime"))
    except (TypeError, ValueError):
        return None
    start = start.replace(tzinfo=start.tzinfo or UTC, second=0, microsecond=0)
    return GranuleName(product, start.astimezone(UTC))


def _footprint(geometry: Any) -> Area | None:
    try:
        areas = [_polygon(polygon["Boundary"]["Points"]) for polygon in _dicts(dig(geometry, "GPolygons"))]
        areas = areas or [_rectangle(box) for box in _dicts(dig(geometry, "BoundingRectangles"))]
        footprint = shapely.union_all(areas)
    except (KeyError, TypeError, ValueError, IndexError, shapely.errors.ShapelyError):
        return None
    return None if footprint.is_empty else footprint


def _polygon(points: list[dict[str, float]]) -> Area:
    corners = np.array([(point["Longitude"], point["Latitude"]) for point in points], dtype=float)
    if not (np.abs(corners) <= (360, 90)).all():
        raise ValueError("a corner is a fill value")
    return great_circle_polygon(*corners.T)


def _rectangle(box: dict[str, float]) -> Area:
    sides = ("West", "South", "East", "North")
    west, south, east, north = (float(box[f"{side}BoundingCoordinate"]) for side in sides)
    spans = [(west, east)] if west <= east else [(west, 180), (-180, east)]
    return shapely.union_all([shapely.box(left, south, right, north) for left, right in spans])
