"""Compare two sets of tracks: in pictures, in catalogues or in a polygon file."""

from collections.abc import Sequence
from pathlib import Path

from cloudtracks.catalogue.layout import FILE
from cloudtracks.errors import CloudtracksError
from cloudtracks.storage.files import explained, is_remote, locate
from cloudtracks.training import evaluate as pictures
from cloudtracks.training.evaluate import Evaluation

_SHAPES = (".geojson", ".geojsonl", ".gpkg", ".shp", ".fgb", ".parquet", ".geoparquet")


def evaluate(
    truth: Path | str,
    predicted: Path | str,
    labels: Sequence[str] = (),
    region: str | None = None,
    whole_days: bool = False,
) -> Evaluation:
    """Score predicted tracks against true ones, as `cloudtracks evaluate` does. It needs no extra.

    Pictures are compared with pictures, and a catalogue with another or with a polygon file. Only what both
    sides looked at is compared.

    Args:
        truth: A folder of labelme files or mask pictures, one such file, a catalogue, or a GIS file of
            polygons or lines that have a time in UTC.
        predicted: Any of the same.
        labels: The labels that mean a track in labelme files, besides "shiptrack".
        region: Compare a catalogue only here: a name, a box as "W,S,E,N" in degrees, or a polygon file.
        whole_days: Whether the polygon file's makers searched every granule of its days and platforms. If
            not, only the granules in which it has a shape are compared.

    Returns:
        Precision and recall by track, what only one side has, and for pictures the pixel scores.

    Raises:
        CloudtracksError: The two cannot be compared, or looked at nothing in common.

    Example:
        ```python
        from cloudtracks.evaluation import evaluate

        evaluation = evaluate("catalogue", "catalogue")
        print(evaluation.tracks.recall.percent, len(evaluation.tracks.unmatched))
        ```
    """
    places = [locate(truth), locate(predicted)]
    catalogues = [_is_catalogue(place) for place in places]
    if not any(catalogues):
        if shapes := [place for place in places if place.suffix.lower() in _SHAPES]:
            raise CloudtracksError(
                f"{shapes[0]} can be compared only with a catalogue, which says where it looked. "
                f"Give a folder that holds {FILE} as the other side."
            )
        if region or whole_days:
            raise CloudtracksError("--region and --whole-days are for catalogues, and these are pictures.")
        return pictures.evaluate(places[0], places[1], labels)
    from cloudtracks.evaluation.ground import compare_on_ground  # GeoPandas is slow to load.

    return compare_on_ground(places, catalogues, region, whole_days)


def _is_catalogue(place: Path) -> bool:
    with explained(place):
        if (place / FILE).exists():
            return True
    if is_remote(place):
        raise CloudtracksError(f"{place} is not a catalogue: it has no {FILE}. Other files must be local.")
    if not place.exists():
        raise CloudtracksError(f"{place} does not exist.")
    return False
