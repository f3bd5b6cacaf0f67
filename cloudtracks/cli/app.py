"""The `cloudtracks` command."""

import io
import logging
import sys
from typing import Annotated

import typer

from cloudtracks.cli import (
    analysis,
    catalogue,
    completeness,
    patterns,
    pictures,
    publish,
    review,
    scan,
    ships,
    training,
)
from cloudtracks.errors import CloudtracksError

# Typer's own tracebacks can print local variables, and with them a token.
app = typer.Typer(
    no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None
)
app.command()(scan.demo)
app.command()(scan.check)
app.command()(scan.scan)
app.command()(catalogue.status)
app.command()(catalogue.verify)
app.command()(analysis.stats)
app.command()(analysis.plot)
app.command()(analysis.report)
app.command()(analysis.export)
app.command()(analysis.clouds)
app.command()(review.review)
app.command()(publish.publish)
app.command()(completeness.completeness)
app.command()(completeness.threshold)
app.command(cls=ships.TakesLists)(ships.ships)
app.command()(pictures.composite)
app.command()(pictures.detect)
app.command()(pictures.evaluate)
app.command()(training.train)
app.command()(training.benchmark)
app.command()(training.train_starter)
app.command()(training.check_gpu)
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
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # A console may have no ² or °.
    try:
        app()
    except (CloudtracksError, OSError) as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(2)
