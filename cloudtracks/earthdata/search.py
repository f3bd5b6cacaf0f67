"""Ask CMR which MODIS granules cover a region, and make sure that the answer is complete."""

import json
import logging
import re
import threading
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from typing import Any
from urllib.parse import urlencode

import numpy as np
import requests
import shapely

from cloudtracks.earthdata import http
from cloudtracks.earthdata.credentials import search_url
from cloudtracks.earthdata.retry import DEFAULT_POLICY, RequestFailed, RetryPolicy, Transient, with_retries
from cloudtracks.errors import CloudtracksError, SearchError
from cloudtracks.modis.names import COLLECTIONS, PRODUCTS, Collection, GranuleName, Platform
from cloudtracks.regions import Area, Region, great_circle_polygon

# A swath bulges past the great circles between its listed corners.
MARGIN_DEGREES = 1.0


_PAGE_SIZE = 1000
_MAX_PAGE_BYTES = 1 << 27
# A retry repeats one window, not the whole search.
_WINDOW_DAYS = 31
# CMR may think for 180 s before it gives up. Ten times the usual timeout outlasts that.
_PATIENCE = 10
_TIMED_OUT = 504

_log = logging.getLogger(__name__)


@dataclass(frozen=True, repr=False)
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

    def __repr__(self) -> str:
        size = f", {self.size / 1e6:,.0f} MB" if self.size else ""
        return f"<RemoteGranule {self.filename}{size}{', night' * self.night}>"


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


def search(
    platform: Platform,
    start: date,
    end: date,
    region: Region,
    token: str,
    policy: RetryPolicy = DEFAULT_POLICY,
    stop: threading.Event | None = None,
    product: str = "021KM",
    collection: Collection = "6.1",
) -> list[RemoteGranule]:
    """List the granules over a region, from NASA's Common Metadata Repository (CMR).

    Args:
        platform: `"terra"` or `"aqua"`.
        start: The first day, in UTC.
        end: The last day, which is included.
        region: A region from `parse_region`.
        token: An Earthdata token, or `""`, because a search needs none.
        policy: How often, and for how many seconds, each request is tried.
        stop: An event that another thread can set to end the search.
        product: A short name less its MOD or MYD, such as `"06_L2"`.
        collection: `"6.1"` or `"7"`.

    Returns:
        The newest production of each granule that starts on these days, in time order. Each has a `name`,
        a `url`, a `size` in bytes, a lon/lat `footprint`, and whether it is listed as `night`.

    Raises:
        SearchError: The answer was not complete.

    Example:
        ```python
        from datetime import date

        from cloudtracks import parse_region
        from cloudtracks.earthdata.search import search

        day = date(2016, 6, 26)
        granules = search("terra", day, day, parse_region("ne-pacific"), "")
        ```
    """
    if start > end:
        raise CloudtracksError(f"The start day {start} is after the end day {end}: swap them.")
    product = PRODUCTS[platform][:3] + product
    newest: dict[str, RemoteGranule] = {}
    for first, last in _windows(start, end):
        for box in region.boxes:
            corners = ",".join(str(float(edge)) for edge in box)
            query = {"short_name": product, "version": collection, "bounding_box": corners}
            try:
                items = _listed(query, first, last, token, policy, stop)
            except RequestFailed as error:
                raise SearchError(
                    f"The search for {product} over {region.name} from {first} to {last} failed: {error}. "
                    "Check the network, or try again later."
                ) from None
            for granule in _granules(items, product, collection):
                if start <= granule.name.start.date() <= end and _may_cover(granule, region):
                    key = granule.name.granule_id
                    newest[key] = max(newest.get(key, granule), granule, key=_preference)
    return sorted(newest.values(), key=lambda granule: granule.name.start)


def _windows(start: date, end: date) -> Iterator[tuple[date, date]]:
    days = (end - start).days
    for offset in range(0, days + 1, _WINDOW_DAYS):
        yield start + timedelta(offset), start + timedelta(min(offset + _WINDOW_DAYS - 1, days))


def _listed(
    query: dict[str, str],
    first: date,
    last: date,
    token: str,
    policy: RetryPolicy,
    stop: threading.Event | None,
) -> list[Any]:
    """Days that are too much for CMR in one query are asked for in halves."""
    days = {"temporal[]": f"{first}T00:00:00Z,{last}T23:59:59Z", "page_size": _PAGE_SIZE}
    url = f"{search_url()}?{urlencode(query | days, safe='[]:,')}"

    def attempt() -> list[Any] | None:
        try:
            return _items(url, token, policy, stop)
        except Transient as error:
            if error.status == _TIMED_OUT and first < last:
                return None
            raise

    if (items := with_retries(attempt, policy, stop)) is not None:
        return items
    middle = first + (last - first) // 2
    halves = (first, middle), (middle + timedelta(1), last)
    return [item for half in halves for item in _listed(query, *half, token, policy, stop)]


def _items(url: str, token: str, policy: RetryPolicy, stop: threading.Event | None) -> list[Any]:
    """Every item of one query. A short page is not the end: only the count is."""
    items: dict[str, Any] = {}
    headers = {"Client-Id": "cloudtracks"}
    hits = 0
    while True:
        page, counted, cursor = http.get(
            url, token, headers, _read_page, policy.timeout_s, stop, _PATIENCE * policy.timeout_s
        )
        hits, before = max(hits, counted), len(items)
        items.update((_identity(item), item) for item in page)
        if len(items) >= hits:
            return list(items.values())
        if not cursor or len(items) == before:
            raise Transient(f"CMR counted {hits} granules but listed {len(items)}")
        headers["CMR-Search-After"] = cursor


def _identity(item: Any) -> str:
    concept = dig(item, "meta", "concept-id")
    return str((concept, dig(item, "umm", "DataGranule", "Identifiers")) if concept else item)


def _read_page(response: requests.Response, body: Iterator[bytes]) -> tuple[list[Any], int, str | None]:
    # CMR's code and its documentation spell this header differently.
    if any(
        response.headers.get(name, "false").lower() != "false" for name in ("CMR-Timed-Out", "CMR-Time-Out")
    ):
        raise Transient("CMR timed out and gave a partial answer", status=_TIMED_OUT)
    content = bytearray()
    for chunk in body:
        content += chunk
        if len(content) > _MAX_PAGE_BYTES:
            raise RequestFailed(f"a page of the answer is over {_MAX_PAGE_BYTES >> 20} MiB")
    try:
        answer = json.loads(content)
        items, hits = list(answer["items"]), int(response.headers.get("CMR-Hits") or answer["hits"])
    except (ValueError, KeyError, TypeError):
        raise Transient("the answer is not a list of granules") from None
    return items, hits, response.headers.get("CMR-Search-After")


def _granules(items: list[Any], product: str, collection: Collection) -> Iterator[RemoteGranule]:
    """Read the items, and repeat the product filters in case the server ignored them."""
    for item in items:
        if not (granule := read_record(item, product)):
            record = dig(item, "meta", "concept-id") or "without an id"
            _log.warning("CMR record %s has no file name and no start time, so it is left out.", record)
            continue
        name = granule.name
        # Another product filed under ours is kept, so that the scan reports it.
        misfiled = not name.is_l1b and dig(item, "umm", "CollectionReference", "ShortName") == product
        standard = name.collection in ("", COLLECTIONS[collection]) and ".NRT." not in granule.filename
        if standard and (name.product == product or misfiled):
            yield granule


def _may_cover(granule: RemoteGranule, region: Region) -> bool:
    return granule.footprint is None or region.geometry.dwithin(granule.footprint, MARGIN_DEGREES)


def _preference(granule: RemoteGranule) -> tuple[str, bool]:
    return granule.name.production, granule.url is not None
