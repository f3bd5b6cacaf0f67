"""Ask CMR which MODIS granules cover a region, and make sure that the answer is complete."""

import json
import logging
import threading
from collections.abc import Iterator
from datetime import date, timedelta
from typing import Any
from urllib.parse import urlencode

import requests

from cloudtracks.earthdata import http
from cloudtracks.earthdata.credentials import search_url
from cloudtracks.earthdata.listing import MARGIN_DEGREES, RemoteGranule, dig, read_record
from cloudtracks.earthdata.retry import DEFAULT_POLICY, RequestFailed, RetryPolicy, Transient, with_retries
from cloudtracks.errors import CloudtracksError, SearchError
from cloudtracks.modis.names import COLLECTIONS, PRODUCTS, Collection, Platform
from cloudtracks.regions import Region

__all__ = ["MARGIN_DEGREES", "RemoteGranule", "search"]

_PAGE_SIZE = 1000
_MAX_PAGE_BYTES = 1 << 27
# A retry repeats one window, not the whole search.
_WINDOW_DAYS = 31
# CMR may think for 180 s before it gives up. Ten times the usual timeout outlasts that.
_PATIENCE = 10
_TIMED_OUT = 504

_log = logging.getLogger(__name__)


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
    """The newest production of each granule over `region` that starts on these days (UTC), in time order.

    `product` is a short name less its MOD or MYD, such as 06_L2.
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
