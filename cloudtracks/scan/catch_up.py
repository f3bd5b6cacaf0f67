"""When each month was last searched and worked through, and so which months a catch-up is due for."""

import hashlib
import json
from datetime import UTC, datetime, timedelta
from pathlib import Path

from cloudtracks.catalogue.layout import LOCK, VISITS, partition_of, public_file
from cloudtracks.catalogue.reader import read_public, to_retry
from cloudtracks.catalogue.tables import read_entries
from cloudtracks.scan.plan import Plan
from cloudtracks.scan.settings import Days, ScanSettings
from cloudtracks.storage.files import write_bytes
from cloudtracks.storage.locks import locked

# Granules reach the archive days late, and are sometimes reprocessed years later.
LATE = timedelta(days=30)
REVISIT = timedelta(days=90)

_NEVER = datetime.min.replace(tzinfo=UTC)


def months_due(plan: Plan) -> list[Days]:
    """The months to scan. A catch-up takes new ones first, and then those that have waited longest."""
    months = list(plan.settings.months())
    if not plan.settings.catch_up:
        return months
    held, now = _read(_file(plan)), datetime.now(UTC)

    def searched(month: Days) -> datetime:
        first, last, when = held.get(f"{month[0]:%Y-%m}", ("", "", ""))
        covered = first <= str(month[0]) and str(month[1]) <= last
        return datetime.fromisoformat(when) if covered else _NEVER

    def due(month: Days) -> bool:
        when = searched(month)
        return when.date() <= month[1] + LATE or now - when > REVISIT or _is_unfinished(plan.settings, month)

    return sorted(filter(due, months), key=searched)


def note_searched(plan: Plan, month: Days) -> None:
    path = _file(plan)
    with locked(plan.settings.out / LOCK):
        entry = [str(month[0]), str(month[1]), datetime.now(UTC).isoformat()]
        write_bytes(path, json.dumps(_read(path) | {f"{month[0]:%Y-%m}": entry}).encode())


def _file(plan: Plan) -> Path:
    """One for each choice of regions, platforms, collection and pattern model. Losing it costs searches."""
    regions = sorted(region.geometry.wkt for region in plan.regions)
    query = repr((regions, sorted(plan.settings.platforms), plan.settings.collection))
    query += plan.description.patterns.id if plan.description.patterns else ""
    return plan.settings.out / VISITS / f"{hashlib.sha256(query.encode()).hexdigest()[:16]}.json"


def _read(path: Path) -> dict[str, list[str]]:
    try:
        return json.loads(path.read_bytes())
    except (FileNotFoundError, ValueError):
        return {}


def _is_unfinished(settings: ScanSettings, month: Days) -> bool:
    for platform in settings.platforms:
        partition = partition_of(platform, datetime.fromordinal(month[0].toordinal()))
        if not read_entries(settings.out, partition)[1]:  # Records are lost, or not published.
            return True
        if (path := public_file(settings.out, "granules", partition)).exists():
            times = to_retry(read_public(path, ["time", "status", "reason"])[0])["time"].to_pylist()
            if any(month[0] <= time.date() <= month[1] for time in times):
                return True
    return False
