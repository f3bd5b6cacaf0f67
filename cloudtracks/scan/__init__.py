"""Plan and run a scan: `scan(ScanSettings(start=..., end=..., out=...))`.

`run` is the loop. It takes batches of granules from `plan`, drops those that `skip` rules out, and hands
the rest to `local` or `dask`. There `download` fetches each one, and `granule` turns it into a record.
"""

from typing import TYPE_CHECKING

from cloudtracks.scan.settings import ScanSettings

if TYPE_CHECKING:
    from cloudtracks.scan.summary import ScanSummary

__all__ = ["ScanSettings", "scan"]


def scan(settings: ScanSettings) -> "ScanSummary":
    """Scan whatever the catalogue lacks. Granules that fail are in the summary and the ledger.

    Raises a CloudtracksError for what no granule could survive, such as bad credentials or a full disk.
    """
    # Imported here because workers import this package too, and need none of the loop.
    from cloudtracks.scan.run import run_scan

    return run_scan(settings)
