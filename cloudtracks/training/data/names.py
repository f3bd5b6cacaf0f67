"""What the name of a labelled image says: its granule, its day and which half it is."""

import re

from cloudtracks.modis.names import GranuleName

_RELEASE = re.compile(r"(m[oy]d)(\d{7}\.\d{4})", re.IGNORECASE)
_HALF = re.compile(r"_crop_\d+$")
_DATE = re.compile(r"(?<!\d)((?:19|20)\d\d)[-_]?([01]\d)[-_]?([0-3]\d)(?!\d)")


def granule_of(stem: str) -> GranuleName | None:
    """Read the release's names, such as mod2002121.1920D, and NASA's."""
    match = _RELEASE.match(stem)
    return GranuleName.parse(f"{match[1]}021KM.A{match[2]}" if match else stem)


def whole_of(stem: str) -> str:
    """The stem of the image that a ready half was cut from, or else the stem itself."""
    return _HALF.sub("", stem)


def day_of(stem: str) -> str | None:
    if granule := granule_of(stem):
        return f"{granule.start:%Y%m%d}"
    return "".join(match.groups()) if (match := _DATE.search(stem)) else None
