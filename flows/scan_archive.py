"""The flow `scan-archive`: `cloudtracks scan` with a task for each month."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import date, datetime
from functools import partial
from pathlib import Path
from textwrap import indent
from typing import Any

from cloudtracks.catalogue.layout import FILE
from cloudtracks.earthdata.credentials import checked, find_token
from cloudtracks.errors import CloudtracksError, CredentialsError, needs_extra
from cloudtracks.scan import ScanSettings
from cloudtracks.scan.run import run_scan
from cloudtracks.scan.summary import ScanSummary
from cloudtracks.storage.files import explained

with needs_extra("flows"):
    from prefect import flow, get_run_logger, task
    from prefect.artifacts import create_markdown_artifact
    from prefect.blocks.system import Secret
    from prefect.cache_policies import NO_CACHE
    from prefect.context import FlowRunContext
    from prefect.runtime import deployment


@flow(name="scan-archive")
def scan_archive(
    out: str | Path,
    start: str | int | date | datetime | None = None,
    end: str | int | date | datetime | None = None,
    regions: list[str | float | list[float]] | str | None = None,
    platforms: list[str] | str | None = None,
    source: str | Path | None = None,
    model: str | Path | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
    catch_up: bool = False,
    hours: float | None = None,
    collection: str | float | None = None,
    access: str | None = None,
    whole_files: bool = False,
    inference_batch: int | None = None,
    composites: str | Path | None = None,
    keep_composites: bool = True,
    scratch: str | Path | None = None,
    downloads: int | None = None,
    timeout_s: float | None = None,
    attempts: int | None = None,
    token_block: str | None = None,
    patterns: str | Path | None = None,
) -> ScanSummary:
    """Scan MODIS granules into a catalogue, with a task for each month.

    Args:
        out: The catalogue to make or add to: a folder or an s3:// address.
        start: The first day, month or year, in UTC.
        end: The last, which is included.
        regions: Names, boxes (W,S,E,N in degrees) or polygon files. The default is six regions.
        platforms: terra, aqua or, by default, both.
        source: Level 1B files, a composite store or a catalogue, to scan in place of NASA's archive.
        model: A model bundle, or "starter". The default is the catalogue's own model. A deployment must name
            one to make a new catalogue.
        workers: How many processes compute granules. The default is one for each core.
        scheduler: The address of a Dask scheduler, whose workers then do the granules.
        catch_up: Take only the months that are new, recent or hold failures.
        hours: Start no new month after this many hours.
        collection: The MODIS collection, 6.1 or 7.
        access: https, or s3, which works only inside AWS us-west-2.
        whole_files: Download whole files, and not just the bands in use.
        inference_batch: Images for each run of the network.
        composites: The composite store. The default is in the catalogue.
        keep_composites: Whether to store composites.
        scratch: A local folder for downloads.
        downloads: How many files are fetched ahead of the workers.
        timeout_s: The seconds of silence that end a request.
        attempts: How many times a request is tried.
        token_block: The name of a Secret block that holds the Earthdata token. Without one, the token
            comes from the environment. The server stores parameters, so never give the token itself.
        patterns: A pattern bundle, with which to map cloud patterns too. The default is the catalogue's own
            pattern model, if it has one.

    Returns:
        What this run did, which is also the artifact `scan-summary`.

    Raises:
        CloudtracksError: The scan could not go on, or it did the rest but left granules unfinished.

    Example:
        ```python
        from flows.scan_archive import scan_archive

        scan_archive(out="catalogue", start="2016-06-26", end="2016-06-26", regions="ne-pacific")
        ```
    """
    # A variable that was not set when prefect.yaml was registered arrives as an empty text.
    given = {name: value for name, value in locals().items() if name != "token_block" and value != ""}
    settings = ScanSettings(**given)
    with explained(settings.out):
        if deployment.id and not settings.model and not (settings.out / FILE).exists():
            raise CloudtracksError(
                f"{settings.out} would be a new catalogue, for which a deployment must name its model: "
                "set the parameter `model` to a bundle, or to 'starter'."
            )
    token = partial(read_token, token_block) if token_block else find_token
    with _dask_client(settings.scheduler) as client:
        total = run_scan(settings, client, token, _run_as_task)
    # Indented, so that file names in the reasons stay plain text.
    create_markdown_artifact(indent(str(total), "    "), key="scan-summary")
    if total.unfinished:
        raise CloudtracksError(str(total))
    return total


def _run_as_task(title: str, work: Callable[[], ScanSummary]) -> ScanSummary:
    # The ledger, not Prefect's cache, knows what is finished.
    @task(name="scan-batch", task_run_name=f"scan-{title}", cache_policy=NO_CACHE)
    def scan_batch() -> ScanSummary:
        summary = work()
        get_run_logger().info("%s", summary)
        return summary

    return scan_batch()


@contextmanager
def _dask_client(scheduler: str | None) -> Iterator[Any]:
    """That of `scheduler`, or of the flow's own DaskTaskRunner. Granules are not Prefect tasks."""
    if scheduler:
        from prefect_dask import DaskTaskRunner

        from cloudtracks.scan.dask import reaching

        with DaskTaskRunner(address=scheduler) as runner:
            with reaching(scheduler):
                client = runner.client
            yield client
    else:
        context = FlowRunContext.get()
        yield getattr(context and context.task_runner, "client", None)


def read_token(block: str) -> str:
    try:
        secret: Any = Secret.load(block)
    except ValueError:
        # Not quoted, in case someone has pasted the token itself.
        raise CredentialsError("`token_block` is not the name of a Secret block on this server.") from None
    return checked(str(secret.get()).strip())
