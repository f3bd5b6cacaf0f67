"""The columns of the tables that `cloudtracks ships` adds. docs/columns.md is generated from this."""

import numpy as np
import pyarrow as pa

from cloudtracks.catalogue.schemas import schema_of

# The ages at which a ship's course and plume are followed.
STEP_H = 0.5
AGES_H = np.arange(0, 24.1, STEP_H)

REASONS = {
    "outside_wind_times": "the winds do not cover the 6 hours before the overpass",
    "outside_wind_area": "the winds do not cover its place",
    "no_ais": "no AIS was given, or it shows no ship under way near the overpass",
    "no_plume": "no ship's plume fits it",
    "doubtful": "a plume fits it, but weakly, or hardly better than another",
    "ship_taken": "the ship that fits it best has gone to another stretch of track",
}
# Type, then the first and last AIS code. Any other code is other, and no code is unknown.
SHIP_TYPES = {"fishing": (30, 30), "passenger": (60, 69), "cargo": (70, 79), "tanker": (80, 89)}

_TEXT, _TIME, _WHOLE, _SHORT = pa.string(), pa.timestamp("us", "UTC"), pa.int64(), pa.float32()
_LINE = pa.list_(_SHORT)
_KEY = ("key", _TEXT, "", "Its overpass's key when it was worked out. The row holds while that does.")
_MMSI = ("mmsi", _WHOLE, "", "The ship's number in the AIS files.")
_TYPE = ("ship_type", _TEXT, "", "cargo, tanker, passenger, fishing, other or unknown.")
_MARGIN = ("margin", _SHORT, "", "The log of the odds against the runner-up, which may be no partner at all.")

SHIPS = schema_of(
    ("track_id", _TEXT, "", "The row of tracks."),
    ("time", _TIME, "UTC", "When the track's middle was scanned."),
    ("mmsi", _WHOLE, "", "Its ship's number. With none, the columns from ship_type on are null too."),
    ("reason", _TEXT, "", "Why it has no ship: one of the reasons."),
    ("wind_east_ms", _SHORT, "m/s", "The wind at the track's middle. Null outside the winds."),
    ("wind_north_ms", _SHORT, "m/s", "The same, northwards."),
    ("chance_match", pa.bool_(), "", "Whether another day's ships matched it. Null if AIS has no such day."),
    _TYPE,
    ("distance_km", _SHORT, "km", "The mean distance from the track to the plume that the winds give."),
    _MARGIN,
    ("head_lon", _SHORT, "°E", "The youngest point of the track that the plume explains."),
    ("head_lat", _SHORT, "°N", "The same."),
    ("head_age_h", _SHORT, "h", "The age of the exhaust at that point."),
    ("course_lon", _LINE, "°E", "Where the ship was at the overpass, and each half hour before it."),
    ("course_lat", _LINE, "°N", "The same. NaN where that is not known."),
    ("plume_lon", _LINE, "°E", "Where the winds have carried the exhaust from each of those places."),
    ("plume_lat", _LINE, "°N", "The same."),
    _KEY,
)

AGES = schema_of(
    ("segment_id", _TEXT, "", "The row of segments."),
    ("track_id", _TEXT, "", "Its track."),
    (
        "age_h",
        _SHORT,
        "h",
        "The time since the ship gave off this exhaust. Null if the plume lies elsewhere.",
    ),
    _KEY,
)

PASSAGES = schema_of(
    _MMSI,
    ("time", _TIME, "UTC", "The middle of the granule that saw the ship."),
    ("lon", _SHORT, "°E", "Where the ship was."),
    ("lat", _SHORT, "°N", "Where the ship was."),
    _TYPE,
    ("ship_length_m", _SHORT, "m", "As the AIS files give it."),
    ("speed_ms", _SHORT, "m/s", "Over the ground, in the hour before."),
    ("relative_wind_ms", _SHORT, "m/s", "How fast its exhaust drew away from it in that hour."),
    ("low_cloud_share", _SHORT, "", "Of the ground beneath its last 4 hours of exhaust, 0 to 1."),
    ("view_class", pa.int8(), "", "The worst over that ground. As in exposure."),
    ("outcome", _TEXT, "", "track; doubtful, if it is the best ship for a doubtful track; or none."),
    ("track_id", _TEXT, "", "Its track, if the outcome is track."),
    ("score", _SHORT, "", "The detector's score for that track, or for the doubtful one."),
    _KEY,
)

LINKS = schema_of(
    ("terra_track_id", _TEXT, "", "The first sighting."),
    ("aqua_track_id", _TEXT, "", "The second."),
    ("time", _TIME, "UTC", "Of the first."),
    ("hours", _SHORT, "h", "From the first to the second."),
    ("shift_km", _SHORT, "km", "How far the cloud moved. Along a straight track, only the winds tell."),
    ("distance_km", _SHORT, "km", "How far that is from where the winds would have put it."),
    ("shared_km", _SHORT, "km", "The length of track that both saw. Widths and contrasts are of that part."),
    _MARGIN,
    *(
        column
        for platform in ("terra", "aqua")
        for column in (
            (f"{platform}_width_km", _SHORT, "km", "The median width."),
            (f"{platform}_contrast", _SHORT, "% or K", "The mean of green_track less green_beside."),
            (f"{platform}_view_zenith_deg", _SHORT, "°", "The mean view zenith, which widths depend on."),
        )
    ),
    ("aqua_granules_key", _TEXT, "", "The granules_key of Aqua's overpass."),
    ("key", _TEXT, "", "The links_key of Terra's overpass."),
)

OVERPASSES = schema_of(
    ("overpass", _TEXT, "", "The first of a run of scanned granules."),
    ("granules_key", _TEXT, "", "A hash of their sources and methods, which a rescan changes."),
    ("paths_key", _TEXT, "", "A hash of where the winds and the AIS lay."),
    ("ais_key", _TEXT, "", "A hash of the AIS files' names, sizes and dates. Null without any."),
    ("key", _TEXT, "", "A hash of the granules, winds and AIS, carried by its ships, ages and passages."),
    ("links_key", _TEXT, "", "The same for its rows of links. Null for Aqua."),
)

SCHEMAS = {"ships": SHIPS, "ages": AGES, "passages": PASSAGES, "links": LINKS, "overpasses": OVERPASSES}

# The columns that name a ship, or repeat its AIS reports. No sheet or chart needs them.
IDENTIFYING = {
    "ships": ("mmsi", "course_lon", "course_lat", "plume_lon", "plume_lat"),
    "passages": ("mmsi", "ship_length_m", "speed_ms"),
}
