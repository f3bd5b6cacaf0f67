"""Write the tracks that only one side has as a table."""

from pathlib import Path

import geopandas
import pandas

from cloudtracks.analysis.files import output_place, result_format, write_result
from cloudtracks.training.evaluate import Evaluation

_IN_PICTURES = ["side", "source", "x", "y", "length_px", "covered"]
_ON_GROUND = ["side", "source", "time", "lon", "lat", "covered", "geometry"]


def check_output(path: Path | str) -> None:
    """Refuse a bad name before the work, and not after it."""
    result_format(path)
    output_place(path)


def write_unmatched(evaluation: Evaluation, path: Path | str) -> None:
    """CSV, or Parquet. For a catalogue that is GeoParquet, with each track's shape."""
    table = pandas.DataFrame(
        evaluation.tracks.unmatched, columns=_IN_PICTURES if evaluation.scores else _ON_GROUND
    )
    write_result(
        table if evaluation.scores else geopandas.GeoDataFrame(table, geometry="geometry", crs=4326), path
    )
