"""The share of the planted tracks that came back: as a frame, and as a table for people."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
import pandas

from cloudtracks.analysis.basis import Basis, warn
from cloudtracks.analysis.completeness.tracks import read_trials
from cloudtracks.analysis.reviews.scores import Share
from cloudtracks.analysis.selection import Catalogue, check_day, choices
from cloudtracks.analysis.wording import Sheet, marked, not_covered
from cloudtracks.catalogue.schemas import VIEW_CLASS_EDGES
from cloudtracks.dates import Day, period
from cloudtracks.errors import CloudtracksError
from cloudtracks.intervals import Spread, effective_count

# Each trait's column, title, unit, the factor from the column to that unit, and the edges of its classes.
CLASSES = {
    "contrast": ("contrast", "Contrast at 3.7 µm", "%", 100, (3, 5, 8, 12, 20, 40)),
    "width": ("width_km", "Width", " km", 1, (5, 7, 10)),
    "length": ("length_km", "Length", " km", 1, (100, 150, 250)),
    "view": ("view_zenith_deg", "View zenith angle", "°", 1, VIEW_CLASS_EDGES),
    "background": ("roughness", "Roughness of the background", "%", 100, (2, 4, 8, 16)),
}
TRAITS = (*CLASSES, "platform", "year")
FEWEST_PLANTED = 10
_FEWEST_SCENES = 5
SHARES = ("recall_pct", "recall_low_pct", "recall_high_pct")
_COLUMNS = ["by", "class", "period", "planted", *SHARES]
MEANING = (
    "Recall is the share of the planted length in low cloud that came back. Many are planted too faint to "
    "be seen, so compare the values with each other: they are not the recall of real tracks."
)


def recall(
    catalogue: Catalogue, by: str | Sequence[str] = (), day: Day | None = None, **options: Any
) -> pandas.DataFrame:
    """How much of the planted tracks the detector found in `measure_completeness`, with 95% intervals.

    Args:
        catalogue: A catalogue's folder or s3:// address, or a `Selection`.
        by: Any of `"contrast"`, `"width"`, `"length"`, `"view"`, `"background"`, `"platform"` and `"year"`.
            Each is taken alone, and by default all are.
        day: A date at which to part the rows into two periods.
        **options: Those of `Selection`, such as `regions` and `score`.

    Returns:
        A row for each `class` of each trait in `by`, in each `period`. Of the length in low cloud of the
        `planted` tracks, `recall_pct` came back, between `recall_low_pct` and `recall_high_pct`. These are
        null for under 10 tracks.

    Raises:
        CloudtracksError: No planted tracks cover the selection.

    Example:
        ```python
        measure_completeness("catalogue")
        recall("catalogue", by="contrast", day="2020-01-01")
        ```
    """
    basis = Basis.of(catalogue, **options)
    frame, notes = recall_frame(basis, by, day)
    if not len(frame):
        raise CloudtracksError(notes[0])
    warn(notes)
    return frame


def recall_frame(
    basis: Basis, by: str | Sequence[str] = (), day: Day | None = None
) -> tuple[pandas.DataFrame, list[str]]:
    """With a sentence for what is left out. If there are no rows, that says why."""
    traits, (trials, lacking) = choices("trait", by, TRAITS) or TRAITS, read_trials(basis)
    notes, rows = [not_covered(basis, lacking)] if lacking or not trials else [], []
    if trials and len(planted := trials.planted):
        cloudy = (trials.found["length_km"] * trials.found["low_cloud_share"]).to_numpy()
        whole = planted["length_km"] * planted["low_cloud_share"]
        back = np.minimum(trials.came_back(cloudy, basis.thresholds[basis.level]) / whole, 1)
        planted = planted.assign(back=back, weight=planted["weight"] * whole, period=_periods(planted, day))
        for trait in traits:
            for name, chosen in _classes(planted, trait):
                for when, own in planted[chosen].groupby("period", observed=True):
                    rows.append({"by": trait, "class": name, "period": when} | _recall(own))
    frame = pandas.DataFrame(rows, columns=_COLUMNS)
    frame = frame.assign(min_score=basis.thresholds[basis.level], **basis.provenance)
    return frame, notes if rows or notes else ["No tracks were planted in this selection."]


def recall_sheet(frame: pandas.DataFrame, basis: Basis, notes: Sequence[str] = ()) -> Sheet:
    """Of what `recall_frame` gives."""
    rows = [
        [trait, name, when, f"{count:,}"]
        + (["-", "-"] if pandas.isna(value) else [f"{value:.0f}%", f"{low:.0f} to {high:.0f}"])
        for trait, name, when, count, value, low, high in frame[_COLUMNS].itertuples(index=False)
    ]
    table = [["by", "class", "period", "planted", "recall", "95% interval"], *rows]
    if frame["period"].nunique() < 2:
        table = [row[:2] + row[3:] for row in table]
    title = f"Recall of planted tracks, at scores from {basis.thresholds[basis.level]:g}"
    return Sheet(marked(title, basis), table[0], table[1:], [MEANING], list(notes))


def _periods(planted: pandas.DataFrame, day: Day | None) -> Any:
    if not day:
        return "all"
    check_day(first := period(day)[0])
    later = planted["time"] >= pandas.Timestamp(first, tz="UTC")
    return pandas.Categorical.from_codes(
        later.astype(int), pandas.Index([f"before {first}", f"from {first}"])
    )


def _classes(planted: pandas.DataFrame, trait: str) -> Iterator[tuple[str, pandas.Series]]:
    if trait not in CLASSES:
        values = planted["time"].dt.year if trait == "year" else planted[trait]
        yield from ((str(value), values == value) for value in sorted(set(values)))
        return
    column, _, unit, scale, edges = CLASSES[trait]
    values = scale * planted[column]
    for low, high in pairwise((0, *edges, np.inf)):
        name = f"≥{low}" if high == np.inf else f"{low}-{high}" if low else f"<{high}"
        yield name + unit, (values >= low) & (values < high)


def _recall(tracks: pandas.DataFrame) -> dict[str, float]:
    """Tracks in one scene share its sky, so the scenes' spread counts where it is the larger."""
    if len(tracks) < FEWEST_PLANTED:
        return {"planted": len(tracks)}
    weights, back = tracks["weight"].to_numpy(float), tracks["back"].to_numpy(float)
    value, trials = float(np.average(back, weights=weights)), effective_count(weights)
    scene = pandas.factorize(tracks["granule_id"])[0]
    if (scenes := scene.max() + 1) >= _FEWEST_SCENES and 0 < value < 1:
        strays = np.bincount(scene, weights * (back - value)) / weights.sum()
        spread = Spread(
            strays @ strays * scenes / (scenes - 1), effective_count(np.bincount(scene, weights)) - 1
        )
        trials = min(trials, value * (1 - value) / max(spread.widened, 1e-12))
    shares = 100 * np.array([value, *Share(value, trials).bounds])
    return {"planted": len(tracks), **dict(zip(SHARES, shares, strict=True))}
