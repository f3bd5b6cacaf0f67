"""Lon/lat boxes as people type them."""

import math
import re

from cloudtracks.errors import CloudtracksError

type Box = tuple[float, float, float, float]

# Web maps go on past 180° as they are panned, by a lap or two.
MAX_LONGITUDE = 900


def box_fields(text: str) -> list[tuple[float, str]]:
    """Each number of a box, and its hemisphere's letter if it has one. Empty if this is no box."""
    text = re.sub(r"[\u2010-\u2015\u2212]", "-", re.sub("[°º˚]", "", text)).strip("()[]{}\"' ").upper()
    if text.count(";") == 3:  # semicolons go with decimal commas
        text = text.replace(",", ".")
    text = re.sub(r"(?<=\d)\s+(?=[NSEW]\b)", "", text)
    if re.search(r"\d[NSW]", text):  # 150W-120W is a range, but 1E-2 is a number
        text = re.sub(r"(?<=[NSEW])\s*(?:-|TO)\s*", ",", text)
    fields = [re.fullmatch(r"([\d.]+)([NSEW])|(.*)", field) for field in re.split(r"\s*[,;/]\s*|\s+", text)]
    try:
        return [(float(field[1] or field[3]), field[2] or "") for field in fields if field]
    except ValueError:
        return []


def parse_box(text: str) -> Box:
    """Read W,S,E,N. Across 180°, the east comes out less than the west."""

    def impossible(cause: str) -> CloudtracksError:
        return CloudtracksError(f"Region {text!r} {cause}: give W,S,E,N in degrees, like -140,20,-120,45.")

    if len(fields := box_fields(text)) != 4:
        raise impossible("is not four numbers")
    signed = [(-value if letter in ("W", "S") else value, letter) for value, letter in fields]
    lon, lat = ([value for value, letter in signed if letter in axis] for axis in (("E", "W"), ("N", "S")))
    if len(lon) == len(lat) == 2:  # the letters say which is which
        (west, east), (south, north) = lon, sorted(lat)
    elif all(letter in axis for (_, letter), axis in zip(signed, ("EW", "NS") * 2, strict=True)):
        west, south, east, north = (value for value, _ in signed)
    else:
        raise impossible("does not have a longitude, a latitude, a longitude and a latitude")
    if not (abs(south) <= 90 and abs(north) <= 90):
        raise impossible("has a latitude outside -90 to 90")
    if not (abs(west) <= MAX_LONGITUDE and abs(east - west) <= 360):
        raise impossible(f"has longitudes outside ±{MAX_LONGITUDE}, or more than 360° apart")
    if south >= north:
        raise impossible("does not have its south below its north")
    if math.isclose(east - west, 360):
        return -180, south, 180, north
    if (east - west) % 360 == 0:
        raise impossible("has no width")
    west = round(west - 360 * math.floor((west + 180) / 360), 10)
    east = round(east - 360 * math.ceil((east - 180) / 360), 10)
    return west, south, east, north
