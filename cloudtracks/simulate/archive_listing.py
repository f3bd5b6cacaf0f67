"""The stand-in archive's granule records, and CMR's filters on them."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any, Self

import shapely

from cloudtracks.modis.names import GranuleName
from cloudtracks.regions import Area, great_circle_polygon

_DURATION = timedelta(minutes=5)


@dataclass(frozen=True)
class Listing:
    """A file as it was when it was listed."""

    path: Path
    name: GranuleName
    corners: tuple[tuple[float, float], ...]
    area: Area
    night: bool
    size: int
    md5: str | None

    @classmethod
    def of(cls, path: Path, footprint: Sequence[tuple[float, float]], night: bool, checksum: bool) -> Self:
        if not (name := GranuleName.parse(path.name)):
            raise ValueError(f"{path.name} is not a MODIS file name")
        corners = tuple(((float(lon) + 180) % 360 - 180, float(lat)) for lon, lat in footprint)
        with path.open("rb") as file:
            md5 = hashlib.file_digest(file, "md5").hexdigest() if checksum else None
        area = great_circle_polygon(*zip(*corners, strict=True))
        return cls(path, name, corners, area, night, path.stat().st_size, md5)

    @property
    def version(self) -> str:
        """CMR's spelling of the collection: 061 is 6.1, and 006 is 6."""
        return ".".join((self.name.collection or "061").lstrip("0"))

    @property
    def sort_key(self) -> list[str]:
        return [_iso(self.name.start), self.path.name]

    def matches(self, query: Mapping[str, str]) -> bool:
        """Apply a query's filters. Raises ValueError if one is malformed."""
        if query.get("short_name", self.name.product) != self.name.product:
            return False
        if query.get("version", self.version) != self.version:
            return False
        first, last = query.get("temporal", ",").split(",")
        # Both ends count, so the granule that ends as the range begins is a hit.
        if (first and self.name.start + _DURATION < _time(first)) or (last and self.name.start > _time(last)):
            return False
        west, south, east, north = map(float, query.get("bounding_box", "-180,-90,180,90").split(","))
        spans = [(west, east)] if west <= east else [(west, 180), (-180, east)]
        return any(self.area.intersects(shapely.box(left, south, right, north)) for left, right in spans)

    def record(self, url: str) -> dict[str, Any]:
        """The UMM-G item, shaped like those of LAADS."""
        number = int.from_bytes(hashlib.sha256(self.path.name.encode()).digest()[:6])
        file: dict[str, Any] = {
            "Name": "Not provided",
            "Size": self.size / 2**20,
            "SizeUnit": "MB",
            "SizeInBytes": self.size,
        }
        if self.md5:
            file["Checksum"] = {"Value": self.md5, "Algorithm": "MD5"}
        points = [{"Longitude": lon, "Latitude": lat} for lon, lat in (*self.corners, self.corners[0])]
        start = self.name.start
        return {
            "meta": {"concept-type": "granule", "concept-id": f"G{number}-LAADS", "provider-id": "LAADS"},
            "umm": {
                "GranuleUR": f"LAADS:{number}",
                "CollectionReference": {"ShortName": self.name.product, "Version": self.version},
                "TemporalExtent": {
                    "RangeDateTime": {
                        "BeginningDateTime": _iso(start),
                        "EndingDateTime": _iso(start + _DURATION),
                    }
                },
                "SpatialExtent": {
                    "HorizontalSpatialDomain": {"Geometry": {"GPolygons": [{"Boundary": {"Points": points}}]}}
                },
                "RelatedUrls": [{"URL": url, "Type": "GET DATA", "MimeType": "application/x-hdfeos"}],
                "DataGranule": {
                    "DayNightFlag": "Night" if self.night else "Day",
                    "Identifiers": [{"Identifier": self.path.name, "IdentifierType": "ProducerGranuleId"}],
                    "ArchiveAndDistributionInformation": [file],
                },
            },
        }


def _iso(time: datetime) -> str:
    return f"{time:%Y-%m-%dT%H:%M:%S}.000Z"


def _time(text: str) -> datetime:
    time = datetime.fromisoformat(text)
    return time.replace(tzinfo=time.tzinfo or UTC)
