"""The `cloudtracks` command."""

import logging
import sys
from typing import Annotated

import typer

from cloudtracks.cli import (
    benchmark,
    check,
    clouds,
    composite,
    demo,
    detect,
    evaluate,
    export,
    patterns,
    plot,
    report,
    scan,
    stats,
    status,
    train,
    train_starter,
    verify,
)
from cloudtracks.errors import CloudtracksError

# Typer's own tracebacks can print local variables, and with them a token.
app = typer.Typer(
    no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None
)
app.command()(demo.demo)
app.command()(check.check)
app.command()(scan.scan)
app.command()(status.status)
app.command()(verify.verify)
app.command()(stats.stats)
app.command()(plot.plot)
app.command()(report.report)
app.command()(export.export)
app.command()(clouds.clouds)
app.command()(composite.composite)
app.command()(detect.detect)
app.command()(evaluate.evaluate)
app.command()(train.train)
app.command()(benchmark.benchmark)
app.command()(train_starter.train_starter)
app.add_typer(patterns.app, name="patterns")


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"cloudtracks {version('cloudtracks')}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    """Find ship tracks in MODIS imagery and write them to a GeoParquet catalogue."""


def main() -> None:
    logging.basicConfig(format="Warning: %(message)s", level=logging.WARNING)
    try:
        app()
    except (CloudtracksError, OSError) as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(2)
