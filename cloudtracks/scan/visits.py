"""When each month was last searched and worked through, and so which months a catch-up is due for."""

import hashlib
import json
from datetime import UTC, datetime, timedelta

from cloudtracks.catalogue.parquet_files import read_geoparquet
from cloudtracks.catalogue.reader import to_retry
from cloudtracks.catalogue.records import partition_of
from cloudtracks.catalogue.tables import public_file, read_entries
from cloudtracks.catalogue.writer import LOCK, VISITS
from cloudtracks.scan.plan import Month
from cloudtracks.scan.request import Request
from cloudtracks.storage.files import write_bytes
from cloudtracks.storage.locks import locked

# Granules reach the archive days late, and are sometimes reprocessed years later.
LATE = timedelta(days=30)
REVISIT = timedelta(days=90)

_NEVER = datetime.min.replace(tzinfo=UTC)


class Visits:
    """Kept apart for each choice of regions, platforms and collection. Losing them only costs searches."""

    def __init__(self, request: Request) -> None:
        self._settings = settings = request.settings
        regions = sorted(region.geometry.wkt for region in request.regions)
        query = repr((regions, sorted(settings.platforms), settings.collection))
        self._path = settings.out / VISITS / f"{hashlib.sha256(query.encode()).hexdigest()[:16]}.json"

    def months(self) -> list[Month]:
        """The months to scan. A catch-up takes new ones first, and then those that have waited longest."""
        months = list(self._settings.months())
        if not self._settings.catch_up:
            return months
        held, now = self._read(), datetime.now(UTC)

        def visited(month: Month) -> datetime:
            first, last, when = held.get(f"{month[0]:%Y-%m}", ("", "", ""))
            covered = first <= str(month[0]) and str(month[1]) <= last
            return datetime.fromisoformat(when) if covered else _NEVER

        def due(month: Month) -> bool:
            when = visited(month)
            return when.date() <= month[1] + LATE or now - when > REVISIT or self._is_unfinished(month)

        return sorted(filter(due, months), key=visited)

    def add(self, month: Month) -> None:
        with locked(self._settings.out / LOCK):
            visit = [str(month[0]), str(month[1]), datetime.now(UTC).isoformat()]
            write_bytes(self._path, json.dumps(self._read() | {f"{month[0]:%Y-%m}": visit}).encode())

    def _read(self) -> dict[str, list[str]]:
        try:
            return json.loads(self._path.read_bytes())
        except (FileNotFoundError, ValueError):
            return {}

    def _is_unfinished(self, month: Month) -> bool:
        for platform in self._settings.platforms:
            partition = partition_of(platform, datetime.fromordinal(month[0].toordinal()))
            if not read_entries(self._settings.out, partition)[1]:  # Records are lost, or not published.
                return True
            if (path := public_file(self._settings.out, "granules", partition)).exists():
                times = to_retry(read_geoparquet(path, ["time", "status", "reason"])[0])["time"].to_pylist()
                if any(month[0] <= time.date() <= month[1] for time in times):
                    return True
        return False
