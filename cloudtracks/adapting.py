"""Adapt a catalogue's model to its own scenes. This reads them, and hands arrays down to training."""

import hashlib
import logging
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import AbstractContextManager
from functools import partial
from pathlib import Path
from shlex import join

import numpy as np
import pandas
from pyarrow import compute

from cloudtracks.catalogue.description import Description
from cloudtracks.catalogue.layout import check_outside
from cloudtracks.catalogue.model_copy import copy_folder, copy_report
from cloudtracks.catalogue.reader import read_table
from cloudtracks.catalogue.reviews import doubted_lines, reviewed_lines
from cloudtracks.composites.groups import read_stored
from cloudtracks.composites.scene import Flag, updated
from cloudtracks.composites.store import STORE, CompositeStore, is_store
from cloudtracks.detect.bundle import Bundle
from cloudtracks.errors import CloudtracksError, GranuleError, needs_extra
from cloudtracks.lines import Line
from cloudtracks.modis.recipes import RECIPES, stretch
from cloudtracks.scan.model import open_bundle
from cloudtracks.storage.files import explained
from cloudtracks.training.adapting.plan import AdaptRun
from cloudtracks.training.adapting.skies import Picture
from cloudtracks.training.settings import AdaptSettings

type _Lines = Mapping[str, Sequence[Line]]

_LEAST_DAYS = 5
_DAYS_PER_HELD_OUT, _MOST_REVIEWED_SHARE = 3, 2 / 3
# About the size of one track's surroundings.
_LEAST_CLOUD_KM2 = 10_000

_log = logging.getLogger(__name__)


def adapt(settings: AdaptSettings, say: Callable[[str], object] = print) -> Bundle:
    """Adapt a catalogue's model to its scenes, as `cloudtracks train --catalogue` does.

    It needs the `train` extra, and no labels. The catalogue is only read.

    Args:
        settings: The catalogue, the folder to write, and how long to train.
        say: What to call with each message, such as the table of old against new.

    Returns:
        The bundle in `settings.out`. If the new model is not shown to be better, that is the old one.

    Raises:
        CloudtracksError: The catalogue has no store or too few days, or its model is no tracer.

    Example:
        ```python
        from cloudtracks.adapting import adapt
        from cloudtracks.training.settings import AdaptSettings

        bundle = adapt(AdaptSettings(catalogue="catalogue", out="adapted"))
        ```
    """
    folder, about = settings.catalogue, Description.read(settings.catalogue)
    check_outside(settings.out)
    _check_model(folder, about)
    store = _open_store(settings, about)
    true, doubted = reviewed_lines(folder), doubted_lines(folder)
    training, held_out = _choose_scenes(settings, store, true)
    with needs_extra("train"):
        from cloudtracks.training.adapting.train import adapt_tracer

    with _open_model(folder, about) as old:
        reviewed = sorted(true.keys() & {*training, *held_out})
        run = AdaptRun(
            parent=settings.out / "work" / "runs",
            started_from=old.model_id,
            training_scenes=training,
            held_out_scenes=held_out,
            reviews={name: _digest(true[name], doubted.get(name, ())) for name in reviewed},
            simulated=about.holds_simulated_data,
            **settings.model_dump(include={"steps", "seed", "device"}),
        )
        bundle = adapt_tracer(run, old, partial(_read_picture, store, true, doubted), settings.out, say)
    if bundle.model_id != about.model.id:
        say("A catalogue holds one model, so rescan the store into a new one. Nothing is downloaded:")
        say(f"  {_rescan_command(settings)}")
    return bundle


def _rescan_command(settings: AdaptSettings) -> str:
    """A store that is kept elsewhere is reached through the catalogue, whose regions the new one takes."""
    folder, elsewhere = settings.catalogue, settings.composites
    source = [folder, "--composites", elsewhere] if elsewhere else [folder / STORE]
    words = ["cloudtracks", "scan", "--from", *source, "--model", settings.out, "--out", f"{folder}-adapted"]
    return join(map(str, words))


def _check_model(folder: Path, about: Description) -> None:
    if about.model.kind != "tracer":
        raise CloudtracksError(
            f"{folder} was made with {about.model.id}, and only a tracer can be adapted. "
            "Rescan its store into another --out with the starter, and adapt that."
        )
    if not about.model.parameters.get("grid_km"):
        raise CloudtracksError(
            f"{folder} was made with a tracer of version 0.1, which cannot be trained further. "
            "Rescan its store into another --out with today's starter, and adapt that."
        )
    if about.recipe not in RECIPES:
        raise CloudtracksError(
            f"{folder} holds satpy's {about.recipe} pictures, in which tracks cannot be planted. "
            "Label some, and train with --data."
        )


def _open_model(folder: Path, about: Description) -> AbstractContextManager[Bundle]:
    if about.model.id == Bundle.open().model_id:
        return open_bundle(None)
    if fault := copy_report(folder, about):
        raise CloudtracksError(fault)
    return open_bundle(copy_folder(folder, about.model.id))


def _open_store(settings: AdaptSettings, about: Description) -> CompositeStore:
    with explained(place := settings.composites or settings.catalogue / STORE):
        if not is_store(place):
            raise CloudtracksError(
                f"There is no composite store at {place}, and adapting learns from stored scenes. "
                "Give --composites STORE if it is elsewhere, or scan some days with their composites kept."
            )
        return CompositeStore.for_recipe(place, about.recipe)


def _choose_scenes(
    settings: AdaptSettings, store: CompositeStore, reviewed: Collection[str]
) -> tuple[list[str], list[str]]:
    """Those to learn from, and those of other days to judge by. They are spread over as many days as can be.

    Reviewed scenes come first. The rest are drawn in proportion to their low cloud.
    """
    ledger = read_table(settings.catalogue, "granules", ["granule_id", "time", "status", "low_cloud_km2"])
    scenes: pandas.DataFrame = ledger.filter(compute.field("status") == "ok").to_pandas()
    scenes = scenes[scenes["granule_id"].isin(store.ids()) & (scenes["low_cloud_km2"] >= _LEAST_CLOUD_KM2)]
    rng = np.random.default_rng(settings.seed)
    scenes = scenes.sort_values("granule_id").assign(day=scenes["time"].dt.normalize())
    if (days := scenes["day"].nunique()) < _LEAST_DAYS:
        raise CloudtracksError(
            f"{settings.catalogue} has stored scenes with low cloud from {days} day{'s' * (days != 1)}, and "
            f"adapting needs {_LEAST_DAYS}, so that some can be held out. Scan more days, or better a month."
        )
    scenes = scenes.iloc[np.argsort(rng.exponential(size=len(scenes)) / scenes["low_cloud_km2"].to_numpy())]
    scenes = scenes.iloc[np.argsort(scenes.groupby("day").cumcount().to_numpy(), kind="stable")]
    is_reviewed = scenes["granule_id"].isin(list(reviewed))
    first = is_reviewed & (is_reviewed.cumsum() <= _MOST_REVIEWED_SHARE * settings.scenes)
    scenes = pandas.concat([scenes[first], scenes[~first]])[: settings.scenes]
    # In this order the reviewed days come first, so both parts get their share of them.
    held = scenes["day"].isin(scenes["day"].unique()[1::_DAYS_PER_HELD_OUT])
    return sorted(scenes["granule_id"][~held]), sorted(scenes["granule_id"][held])


def _digest(*groups: Sequence[Line]) -> str:
    """So that a changed review is not taken for the one that an earlier run learnt from."""
    text = repr([[(line.points.tolist(), line.head_known) for line in group] for group in groups])
    return hashlib.sha256(text.encode()).hexdigest()[:8]


def _read_picture(store: CompositeStore, true: _Lines, doubted: _Lines, granule_id: str) -> Picture | None:
    try:
        scene = updated(read_stored(store, granule_id))
    except GranuleError as error:
        _log.warning("%s is left out: %s", granule_id, error)
        return None
    shown = scene.stretch
    if shown is None:  # Format version 1 did not keep it.
        shown = np.array([stretch(scene.recipe, n, c.values())[1] for n, c in enumerate(scene.channels)])
    masks = scene.mask(Flag.VALID), scene.mask(Flag.LOW_CLOUD)
    lines = true.get(granule_id), doubted.get(granule_id, ())
    return Picture(scene.mended_image(), *masks, shown, scene.channels[1].units, *lines)
