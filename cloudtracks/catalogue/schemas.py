"""Every column of the catalogue, declared once. docs/columns.md is generated from this."""

from collections.abc import Sequence

import pyarrow as pa
from pyarrow import compute

STATUSES = ("ok", "night", "skipped", "missing", "failed")
UNFINISHED = ("missing", "failed")
VIEW_CLASS_EDGES = (30, 45, 55)
SCORE_LEVELS = 3
# What stands for the width of a track that shows no peak.
UNMEASURED_WIDTH_KM = 5.0
STOPS = {
    "ship": "the head, where the ship is",
    "faded": "no obstacle: it fades under low cloud",
    "seam": "the granule's first or last scan, with no continuation found or scanned",
    "swath_side": "the side of the swath",
    "land": "the coast",
    "bad_data": "a gap in the data",
    "low_sun": "where the sun is under 10° high",
    "high_cloud": "cloud colder than 253 K",
    "clear_sky": "the edge of the low cloud",
}
# What is sampled from MOD06: its unit, and its meaning.
CLOUD_PROPERTIES = {
    "re_um": ("µm", "droplet effective radius at 2.1 µm"),
    "re37_um": ("µm", "droplet effective radius at 3.7 µm"),
    "tau": ("", "optical thickness"),
    "nd_cm3": ("cm-3", "droplet number concentration"),
    "lwp_gm2": ("g m-2", "adiabatic liquid water path"),
    "top_km": ("km", "cloud-top height"),
    "top_k": ("K", "cloud-top temperature"),
}
CLOUD_PLACES = ("core", "left", "right")
# What mapped ground lies under: the four cloud patterns, in the order of a model's masks, or none of them.
KINDS = ("Fish", "Flower", "Gravel", "Sugar", "none")

BOUNDS = pa.struct([(edge, pa.float64()) for edge in ("xmin", "ymin", "xmax", "ymax")])
_TEXT, _NUMBER, _TIME = pa.string(), pa.float64(), pa.timestamp("us", "UTC")
_SHORT, _FLAG = pa.float32(), pa.bool_()


def schema_of(*columns: tuple[str, pa.DataType, str, str]) -> pa.Schema:
    return pa.schema(
        pa.field(name, kind, metadata={"description": text, "units": units})
        for name, kind, units, text in columns
    )


TRACKS = schema_of(
    ("track_id", _TEXT, "", "The granule id and a number. The same on a rerun."),
    ("granule_id", _TEXT, "", "The granule that shows the track; the earliest, if it crosses a seam."),
    ("piece_ids", _TEXT, "", "Its piece in each granule, from head to tail, with spaces between."),
    ("platform", _TEXT, "", "terra or aqua."),
    ("time", _TIME, "UTC", "When the track's middle was scanned."),
    ("local_solar_hour", _NUMBER, "h", "Mean solar time at the middle."),
    ("region", _TEXT, "", "The smallest scanned region that holds the middle; else a default; else other."),
    ("length_km", _NUMBER, "km", "Geodesic length on WGS 84, without any part over land or missing data."),
    ("width_km", _NUMBER, "km", "Median width at half the peak in the green channel. Null with no peak."),
    ("score", _NUMBER, "", "The detector's confidence, 0 to 1, calibrated on its own validation data."),
    ("bearing_deg", _NUMBER, "°", "From head to tail, clockwise from north."),
    ("sinuosity", _NUMBER, "", "The length, with any gaps, over the distance from head to tail."),
    ("n_crossings", pa.int64(), "", "Places where it crosses another track of the same overpass."),
    ("coast_km", _NUMBER, "km", "From its nearest point to land, islands included."),
    ("head_known", _FLAG, "", "Whether the image shows which end is the ship's. If not, it is a guess."),
    ("head_stop", _TEXT, "", "Why the first end stops: one of the stops."),
    ("tail_stop", _TEXT, "", "Why the last end stops: one of the stops."),
    *(
        (f"{place}_{axis}", _NUMBER, units, text)
        for place, text in (("head", "The first end."), ("tail", "The last end."), ("middle", "Halfway."))
        for axis, units in (("lon", "°E"), ("lat", "°N"))
    ),
    ("view_zenith_deg", _NUMBER, "°", "The satellite's angle from the vertical, averaged along the track."),
    ("view_azimuth_deg", _NUMBER, "°", "Towards the satellite at the middle, clockwise from north."),
    ("solar_zenith_deg", _NUMBER, "°", "The sun's angle from the vertical, averaged along the track."),
    ("solar_azimuth_deg", _NUMBER, "°", "Towards the sun at the middle, clockwise from north."),
    ("glint_angle_deg", _NUMBER, "°", "Between the view and the sun's mirror image, averaged."),
    *(
        (f"{colour}_{place}", _NUMBER, "% or K", f"Mean physical value of the {colour} channel {where}.")
        for colour in ("red", "green", "blue")
        for place, where in (
            ("track", "within the track's width"),
            ("beside", "on both sides, off other tracks"),
        )
    ),
    ("pattern", _TEXT, "", "The pattern of the segments that hold most of its length. Null if not mapped."),
    ("pixels_wkt", _TEXT, "px", "WKT of column and row in the composite. Rows count on across a seam."),
    ("model_id", _TEXT, "", "The model that found the track."),
    ("simulated", _FLAG, "", "Whether the granule came from the simulator."),
    ("geometry", pa.binary(), "°", "Lon/lat line from head to tail, in parts at 180° and at short gaps."),
    ("bbox", BOUNDS, "°", "The geometry's bounds, for bbox= queries."),
)

# A stretch of a track, as its granule's record keeps it.
PROFILE = schema_of(
    ("segment_id", _TEXT, "", "The piece's id and a number. A join across a seam leaves it as it is."),
    ("granule_id", _TEXT, "", "The granule that shows the segment."),
    ("from_head_km", _SHORT, "km", "Along the track, from its first end to the segment's centre."),
    ("length_km", _SHORT, "km", "About 10. A track's segments add up to its length."),
    ("lon", _SHORT, "°E", "The centre."),
    ("lat", _SHORT, "°N", "The centre."),
    ("pixel_x", _SHORT, "px", "The centre's column in the granule's composite."),
    ("pixel_y", _SHORT, "px", "The centre's row."),
    ("view_zenith_deg", _SHORT, "°", "The satellite's angle from the vertical."),
    ("width_km", _SHORT, "km", "At half the peak, over the 50 km around. Null with no peak."),
    ("green_track", _SHORT, "% or K", "Mean physical value of the green channel within the track's width."),
    ("green_beside", _SHORT, "% or K", "The same on both sides, off other tracks."),
    ("low_cloud_share", _SHORT, "", "Of the ground beside it, 0 to 1. Null under method 1."),
    ("crossing", _FLAG, "", "Whether another track crosses here."),
    (
        "pattern",
        _TEXT,
        "",
        "Fish, Flower, Gravel, Sugar or none: the mask at the centre. Null if not mapped.",
    ),
)
SEGMENTS = pa.schema([*(TRACKS.field(name) for name in ("track_id", "time", "head_known")), *PROFILE])
# A track in memory, or its piece in a record.
PROFILED = pa.schema([*TRACKS, ("profile", pa.list_(pa.struct(PROFILE)))])

GRANULES = schema_of(
    ("granule_id", _TEXT, "", "Like MYD021KM.A2016178.2130; a failed search ends in .search.REGION."),
    ("platform", _TEXT, "", "terra or aqua."),
    ("time", _TIME, "UTC", "The granule's start."),
    ("status", _TEXT, "", "ok, night, skipped, missing or failed."),
    ("reason", _TEXT, "", "Why the status is not ok, or why a newer production could not replace this one."),
    ("n_tracks", pa.int64(), "", "Rows in tracks with this granule_id. Null unless ok."),
    ("track_km", _NUMBER, "km", "Their total length. Null unless ok."),
    ("ocean_km2", _NUMBER, "km²", "Sunlit ocean with good data, where tracks were sought. Null unless ok."),
    ("low_cloud_km2", _NUMBER, "km²", "The part of that under low cloud. Null unless ok."),
    ("mapped_km2", _NUMBER, "km²", "The ocean in which patterns were mapped. Null if none were sought."),
    ("n_scans", pa.int64(), "", "Scans of 10 rows. Null unless ok."),
    ("n_faulty_scans", pa.int64(), "", "Those left out for an instrument fault. Null unless ok by method 2."),
    ("method", pa.int64(), "", "How valid ground and low cloud were judged: 1 or 2. Null unless ok."),
    ("source", _TEXT, "", "The file's name, with its production time; or the path of an unknown file."),
    ("model_id", _TEXT, "", "The model that scanned it. Null unless ok."),
    ("simulated", _FLAG, "", "Whether the granule came from the simulator. Null unless ok."),
    ("geometry", pa.binary(), "°", "The footprint, split at 180°. Null if unknown."),
    ("bbox", BOUNDS, "°", "The geometry's bounds, for bbox= queries."),
)

_VIEW_CLASS = ("view_class", pa.int8(), "", "View zenith: 0 is under 30°, 1 under 45°, 2 under 55°, 3 more.")
_AREAS = (
    ("ocean_km2", _SHORT, "km²", "Valid ocean seen, summed over looks."),
    ("low_cloud_km2", _SHORT, "km²", "The part of that under low cloud."),
)

EXPOSURE = schema_of(
    ("lon", _SHORT, "°E", "The centre of a 0.25° cell."),
    ("lat", _SHORT, "°N", "The centre of a 0.25° cell."),
    _VIEW_CLASS,
    *_AREAS,
)

# What can be added up. Each count and length stands at the three score thresholds. Those named ocean_ go
# with the ocean's area, and the others with the low cloud's.
COUNTED = ("track_km", "tracks", "track_km2", "ocean_track_km", "ocean_tracks", "ocean_track_km2")
AMOUNTS = schema_of(
    *_AREAS,
    *(
        (f"{name}_{level}", _SHORT, units, f"{text}, at score threshold {level}.")
        for name, units, text in (
            ("track_km", "km", "Length of track here, times the share of low cloud beside it"),
            ("tracks", "", "Tracks whose middle lies here, and that lie at least half in low cloud"),
            ("track_km2", "km²", "That length times the track's width"),
            ("ocean_track_km", "km", "Length of all track here"),
            ("ocean_tracks", "", "All tracks whose middle lies here"),
            ("ocean_track_km2", "km²", "Length times width of all track here"),
        )
        for level in range(SCORE_LEVELS)
    ),
)
# The variables of exposure.zarr, in the order of AMOUNTS.
UNITS = {name: name.rpartition("_")[2] if "km" in name else "1" for name in (*AMOUNTS.names[:2], *COUNTED)}

_CELL = schema_of(
    ("area", _TEXT, "", "all, zones or a region's name, in 5° cells; or cells or map, in 1° cells."),
    ("week", pa.int8(), "", "0 to 3: the quarter of the file's month. -1 in map, which sums them."),
    ("west", pa.int16(), "°E", "The cell's edge."),
    ("south", pa.int16(), "°N", "The cell's edge."),
    ("view_class", pa.int8(), "", "As in exposure. -1 in map, which sums the classes."),
)
_ZONE = schema_of(
    (
        "zone",
        pa.int8(),
        "",
        "In zones: the band of distance from eca-pacific's edge, from the innermost.",
    ),
    ("day", pa.int8(), "", "In zones: the day of the month, from 0. Both are null in other rows."),
)
_METHOD = schema_of(("method", pa.int8(), "", "The month's newest. Granules of an older one are left out."))
SUMS = pa.schema([*_CELL, *_ZONE, *AMOUNTS, *_METHOD])

PATTERNS = schema_of(
    ("granule_id", _TEXT, "", "The granule that was mapped."),
    ("platform", _TEXT, "", "terra or aqua."),
    ("time", _TIME, "UTC", "The granule's start."),
    ("pattern", _TEXT, "", "Fish, Flower, Gravel or Sugar."),
    (
        "area_km2",
        _NUMBER,
        "km²",
        "The expected area, from calibrated probabilities. Not that of the geometry.",
    ),
    ("area_fraction", _NUMBER, "", "That area as a share of observed_km2. Patterns may overlap."),
    ("observed_km2", _NUMBER, "km²", "The ocean that was mapped: the ledger's mapped_km2."),
    ("labelled_share", _NUMBER, "", "The share of that ocean in the regions where the labels were made."),
    ("labelled_season_share", _NUMBER, "", "The same, but only for a region in its labelled months."),
    ("model_id", _TEXT, "", "The pattern model."),
    ("simulated", _FLAG, "", "Whether the granule came from the simulator."),
    ("geometry", pa.binary(), "°", "The pattern's mask, split at 180°. Null if there is none."),
    ("bbox", BOUNDS, "°", "The geometry's bounds, for bbox= queries."),
)
_EXPECTED = schema_of(
    *(
        (f"{name.lower()}_km2", _SHORT, "km²", f"The expected area of {name}, from calibrated probabilities.")
        for name in KINDS[:-1]
    )
)
# A pattern's frequency is its area over the first. These are variables of exposure.zarr too.
MAPPED = pa.schema(
    [*schema_of(("mapped_km2", _SHORT, "km²", "Ocean mapped for patterns, summed over looks.")), *_EXPECTED]
)
# A granule's mapped ground: EXPOSURE in 1° cells, parted by the index of its kind.
PATTERN_CELLS = pa.schema([("kind", pa.int8()), *EXPOSURE, *_EXPECTED])
_KIND = schema_of(("pattern", _TEXT, "", "The mask over this part of the cell, as in segments."))
PATTERN_SUMS = pa.schema([*_CELL, *_KIND, *MAPPED, *AMOUNTS, *_METHOD])

CLOUDS = schema_of(
    ("segment_id", _TEXT, "", "The row of segments that was sampled."),
    ("granule_id", _TEXT, "", "The Level 1B granule."),
    ("l1b_source", _TEXT, "", "The ledger's source when the track was sampled."),
    ("l1b_method", pa.int64(), "", "The ledger's method then. Null in rows sampled at format version 1."),
    ("source", _TEXT, "", "The MOD06 or MYD06 file."),
    ("line", _TEXT, "", "track; or shifted, the null control: the same line moved sideways."),
    ("filter", _TEXT, "", "strict or loose."),
    *(
        column
        for place in CLOUD_PLACES
        for column in (
            (f"{place}_pixels", pa.int16(), "", f"Pixels in the {place} band, off other tracks."),
            (f"{place}_liquid", pa.int16(), "", "Those with liquid cloud."),
            (f"{place}_valid", pa.int16(), "", "Those that pass the filter."),
            *(
                (f"{place}_{name}", _SHORT, units, f"Mean {text} of the valid pixels.")
                for name, (units, text) in CLOUD_PROPERTIES.items()
            ),
        )
    ),
)

# A line that follows a planted track.
RECOVERED = schema_of(
    ("score", _NUMBER, "", "As in tracks. Candidates under the threshold are listed too."),
    ("length_km", _SHORT, "km", "Of the part that follows the planted track."),
    ("area_km2", _SHORT, "km²", "That length times its measured width."),
    ("low_cloud_share", _SHORT, "", "Of the ground beside that part, 0 to 1."),
    ("width_km", _SHORT, "km", "As in tracks."),
    *(
        (f"{colour}_{place}", _SHORT, "% or K", "As in tracks.")
        for colour in ("red", "green")
        for place in ("track", "beside")
    ),
)
PLANTED = schema_of(
    ("granule_id", _TEXT, "", "The granule that it was planted in."),
    ("l1b_source", _TEXT, "", "The ledger's source when it was planted."),
    ("l1b_method", pa.int64(), "", "The ledger's method then."),
    ("l1b_n_scans", pa.int64(), "", "The ledger's n_scans then."),
    ("model_id", _TEXT, "", "The model that looked for it."),
    ("planting", pa.int64(), "", "The version of the way in which tracks are drawn and planted."),
    ("round", pa.int64(), "", "Which of the granule's plantings, from 0. Each starts from the bare scene."),
    ("lon", _SHORT, "°E", "The middle. From here on, a round with no room for a track has one row of nulls."),
    ("lat", _SHORT, "°N", "The middle."),
    ("view_zenith_deg", _SHORT, "°", "The satellite's angle from the vertical, averaged along the track."),
    ("contrast", _SHORT, "", "The mean share by which its centre was brightened at 3.7 µm."),
    ("thickening", _SHORT, "", "The rise in optical thickness, as a power of that brightening."),
    ("width_km", _SHORT, "km", "Its mean width at half the peak."),
    ("length_km", _SHORT, "km", "Its length on valid ground."),
    ("low_cloud_share", _SHORT, "", "The share of that in low cloud, where alone it shows."),
    (
        "roughness",
        _SHORT,
        "",
        "The bare scene's spread at 3.7 µm over 8 km along it, as a share of the mean.",
    ),
    ("found", pa.list_(pa.struct(RECOVERED)), "", "The lines that follow it. Empty if it was missed."),
)

# One row: a granule's whole result. A track's region is filled in when it is published.
RECORD = pa.schema(
    [
        *GRANULES,
        ("tracks", pa.list_(pa.struct(PROFILED))),
        ("exposure", pa.list_(pa.struct(EXPOSURE))),
        # Lines under the threshold, down to the least score. That is null if none were looked for.
        ("candidates", pa.list_(pa.struct(PROFILED))),
        ("least_score", _NUMBER),
        ("patterns", pa.list_(pa.struct(PATTERNS))),
        ("pattern_cells", pa.list_(pa.struct(PATTERN_CELLS))),
    ]
)

# The tables that are derived from the records row by row.
PUBLIC = {"granules": GRANULES, "tracks": TRACKS, "segments": SEGMENTS, "patterns": PATTERNS}

# The columns that format version 1 lacks.
_ADDED = (
    *("method", "n_faulty_scans", "low_cloud_share", "l1b_method", "candidates", "least_score"),
    *("pattern", "mapped_km2", "patterns", "pattern_cells"),
)


def to_read(names: Sequence[str]) -> list[str]:
    """The columns that `upgraded` needs to give these."""
    return list(dict.fromkeys([*names, *["status"] * ("method" in names)]))


def upgraded(table: pa.Table, schema: pa.Schema, names: Sequence[str]) -> pa.Table:
    """These columns. Version 1 scanned by method 1, and what it did not record is null."""
    for name in _ADDED:
        if name in names and name in schema.names and name not in table.column_names:
            values = pa.nulls(len(table), schema.field(name).type)
            if name == "method":
                values = compute.if_else(compute.equal(table["status"], "ok"), 1, values)
            table = table.append_column(schema.field(name), values)
    if lacking := [name for name in names if name in schema.names and name not in table.column_names]:
        raise pa.ArrowInvalid(f"It has no column {lacking[0]}.")
    return table.select([name for name in names if name in table.column_names])
