"""The flow `scan-archive`: `cloudtracks scan` with a task for each month."""

from datetime import date
from pathlib import Path
from textwrap import indent

from cloudtracks.errors import CloudtracksError, needs_extra
from cloudtracks.scan import ScanSettings, scan
from cloudtracks.scan.summary import ScanSummary

with needs_extra("flows"):
    from prefect import flow, get_run_logger, task
    from prefect.artifacts import create_markdown_artifact
    from prefect.cache_policies import NO_CACHE


# The ledger, not Prefect's cache, knows what is finished.
@task(name="scan-batch", cache_policy=NO_CACHE)
def scan_batch(settings: ScanSettings) -> ScanSummary:
    summary = scan(settings)
    get_run_logger().info("%s", summary)
    return summary


@flow(name="scan-archive")
def scan_archive(
    out: Path,
    start: date | str | None = None,
    end: date | str | None = None,
    regions: list[str] | str | None = None,
    platforms: list[str] | str | None = None,
    source: Path | None = None,
    model: Path | None = None,
    workers: int | None = None,
    composites: Path | None = None,
    keep_composites: bool = True,
    scratch: Path | None = None,
    downloads: int | None = None,
    timeout_s: float | None = None,
    attempts: int | None = None,
) -> ScanSummary:
    """Scan MODIS granules into a catalogue. The run fails, after doing the rest, if any are left unfinished.

    The token comes from EARTHDATA_TOKEN, because the server stores parameters.
    """
    settings = ScanSettings(**locals())
    total = ScanSummary()
    for batch in settings.batches():
        name = "scan-folder" if batch.source else f"scan-{batch.start:%Y-%m}"
        total.add(scan_batch.with_options(task_run_name=name)(batch))
    # Indented, so that file names in the reasons stay plain text.
    create_markdown_artifact(indent(str(total), "    "), key="scan-summary")
    if total.unfinished:
        raise CloudtracksError(str(total))
    return total
