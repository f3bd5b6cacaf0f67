"""Every column of the catalogue, declared once. docs/columns.md is generated from this."""

import pyarrow as pa

from cloudtracks.images import COLOURS

STATUSES = ("ok", "night", "skipped", "missing", "failed")
UNFINISHED = ("missing", "failed")

_TEXT, _NUMBER, _TIME = pa.string(), pa.float64(), pa.timestamp("us", "UTC")
_BOX = pa.struct([(edge, pa.float64()) for edge in ("xmin", "ymin", "xmax", "ymax")])


def _schema(*columns: tuple[str, pa.DataType, str]) -> pa.Schema:
    return pa.schema([pa.field(name, kind, metadata={"description": text}) for name, kind, text in columns])


TRACKS = _schema(
    ("track_id", _TEXT, "The granule id and a number. The same on a rerun."),
    ("granule_id", _TEXT, "The granule that shows the track."),
    ("platform", _TEXT, "terra or aqua."),
    ("time", _TIME, "When the track's middle was scanned (UTC)."),
    (
        "region",
        _TEXT,
        "The smallest scanned region that holds the middle; else a default region; else other.",
    ),
    ("length_km", _NUMBER, "Geodesic length on WGS 84, without any part over land or missing data."),
    ("width_km", _NUMBER, "Median width at half the peak in the green channel. Null if there is no peak."),
    ("score", _NUMBER, "The detector's confidence, 0 to 1. The starter's is calibrated on simulated scenes."),
    ("bearing_deg", _NUMBER, "From head to tail, clockwise from north."),
    (
        "head_known",
        pa.bool_(),
        "Whether the image shows which end is the ship's. If not, the order is a guess.",
    ),
    ("head_lon", _NUMBER, "The first end (degrees)."),
    ("head_lat", _NUMBER, "The first end (degrees)."),
    ("tail_lon", _NUMBER, "The last end (degrees)."),
    ("tail_lat", _NUMBER, "The last end (degrees)."),
    ("middle_lon", _NUMBER, "Halfway along (degrees)."),
    ("middle_lat", _NUMBER, "Halfway along (degrees)."),
    ("view_zenith_deg", _NUMBER, "The satellite's angle from the vertical, averaged along the track."),
    ("view_azimuth_deg", _NUMBER, "Towards the satellite at the middle, clockwise from north."),
    ("solar_zenith_deg", _NUMBER, "The sun's angle from the vertical, averaged along the track."),
    ("solar_azimuth_deg", _NUMBER, "Towards the sun at the middle, clockwise from north."),
    ("glint_angle_deg", _NUMBER, "Between the view and the sun's mirror image, averaged along the track."),
    *(
        (f"{colour}_{place}", _NUMBER, f"Mean physical value of the {colour} channel {where}.")
        for colour in COLOURS
        for place, where in (
            ("track", "within the track's width"),
            ("beside", "on both sides, off other tracks"),
        )
    ),
    ("pixels_wkt", _TEXT, "The line in the composite, as WKT of column and row."),
    ("model_id", _TEXT, "The model that found the track."),
    ("simulated", pa.bool_(), "Whether the granule came from the simulator."),
    ("geometry", pa.binary(), "Lon/lat line from head to tail, in parts at 180° and at short gaps."),
    ("bbox", _BOX, "The geometry's bounds, for bbox= queries."),
)

GRANULES = _schema(
    (
        "granule_id",
        _TEXT,
        "Like MYD021KM.A2016178.2130. A failed search is like MYD021KM.A2016178.search.REGION.",
    ),
    ("platform", _TEXT, "terra or aqua."),
    ("time", _TIME, "The granule's start (UTC)."),
    ("status", _TEXT, "ok, night, skipped, missing or failed."),
    ("reason", _TEXT, "Why the status is not ok, or why a newer production could not replace this one."),
    ("n_tracks", pa.int64(), "Rows in tracks. Null unless ok."),
    ("track_km", _NUMBER, "Their total length. Null unless ok."),
    ("ocean_km2", _NUMBER, "Sunlit ocean with good data: where tracks were looked for. Null unless ok."),
    ("low_cloud_km2", _NUMBER, "The part of that under low cloud. Null unless ok."),
    ("n_scans", pa.int64(), "Scans of 10 rows. Null unless ok."),
    ("source", _TEXT, "The file's name, with its production time; or the path of an unknown file."),
    ("model_id", _TEXT, "The model that scanned it. Null unless ok."),
    ("simulated", pa.bool_(), "Whether the granule came from the simulator. Null unless ok."),
    ("geometry", pa.binary(), "The footprint, split at 180°. Null if unknown."),
    ("bbox", _BOX, "The geometry's bounds, for bbox= queries."),
)

EXPOSURE = _schema(
    ("lon", pa.float32(), "The centre of a 0.25° cell."),
    ("lat", pa.float32(), "The centre of a 0.25° cell."),
    ("view_class", pa.int8(), "View zenith: 0 is under 30°, 1 under 45°, 2 under 55°, 3 the rest."),
    ("ocean_km2", pa.float32(), "Valid ocean seen in this cell and class."),
    ("low_cloud_km2", pa.float32(), "The part of that under low cloud."),
)

# One row: a granule's whole result. A track's region is filled in when it is published.
RECORD = pa.schema(
    [*GRANULES, ("tracks", pa.list_(pa.struct(TRACKS))), ("exposure", pa.list_(pa.struct(EXPOSURE)))]
)
