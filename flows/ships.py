"""The flow `match-ships`: `cloudtracks ships`, on the worker that takes it."""

from datetime import date
from pathlib import Path
from textwrap import indent

from cloudtracks.errors import needs_extra
from cloudtracks.ships import run
from cloudtracks.ships.summary import ShipSummary

with needs_extra("flows"):
    from prefect import flow, get_run_logger
    from prefect.artifacts import create_markdown_artifact


@flow(name="match-ships")
def match_ships(
    catalogue: str | Path,
    winds: list[str | Path] | str | Path,
    ais: list[str | Path] | str | Path | None = None,
    start: str | int | date | None = None,
    end: str | int | date | None = None,
    level: float | None = None,
    ais_columns: dict[str, str] | None = None,
    ais_time_format: str | None = None,
    scratch: str | Path | None = None,
) -> ShipSummary:
    """Give tracks their ships and ages, and link Terra's to Aqua's. A rerun resumes.

    The arguments are those of `cloudtracks.match_ships`. The files must lie on the worker's machine.
    """
    summary = run.match_ships(**locals())
    get_run_logger().info("%s", summary)
    create_markdown_artifact(indent(str(summary), "    "), key="ships-summary")
    return summary
