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
    """Scan whatever the catalogue lacks. A granule that fails does not stop the rest.

    Args:
        settings: What to scan, and where the catalogue is.

    Returns:
        What this run did. Run the same scan again to retry what it left `unfinished`.

    Raises:
        CloudtracksError: No granule could succeed, because of bad credentials or a full disk, say.

    Example:
        ```python
        from cloudtracks.scan import ScanSettings, scan

        summary = scan(ScanSettings(start="2016-06-26", end="2016-06-26", out="catalogue"))
        print(summary.granules["ok"], summary.n_tracks)
        ```
    """
    from cloudtracks.workers import start_early

    with start_early("cloudtracks.scan.granule", "cloudtracks.detect.tracer.detector"):
        # Imported here because workers import this package too, and need none of the loop.
        from cloudtracks.scan.run import run_scan

        return run_scan(settings)
