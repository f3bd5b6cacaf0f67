"""Find which composite recipe made a data set's images, by making a few of them again from their granules."""

import tempfile
from pathlib import Path
from typing import Literal

import numpy as np
from pydantic import BaseModel

from cloudtracks.detect.bundle import UNKNOWN_RECIPE
from cloudtracks.detect.tiles import HALF
from cloudtracks.earthdata.credentials import find_token
from cloudtracks.errors import CloudtracksError, GranuleError, SearchError
from cloudtracks.storage.files import replacing
from cloudtracks.training.data.examples import Example
from cloudtracks.training.data.load import Loaded
from cloudtracks.training.data.splits import granule_of

# The mean difference in grey levels up to which two images are the same kind. Other recipes differ by tens.
TOLERANCE = 4.0

_USUAL = "day-microphysics"
_WITH_TRACKS, _EMPTY = 3, 2


class Rebuilt(BaseModel, frozen=True):
    """`differences` has the mean difference in grey levels from each recipe."""

    image: str
    has_tracks: bool
    differences: dict[str, float]

    @property
    def recipe(self) -> str:
        closest = min(self.differences, key=self.differences.__getitem__, default=UNKNOWN_RECIPE)
        return closest if self.differences.get(closest, np.inf) <= TOLERANCE else UNKNOWN_RECIPE


class RecipeCheck(BaseModel, frozen=True):
    recipe: str
    status: Literal["verified", "no match", "assumed", "unchecked", "given", "simulated"]
    reason: str
    rebuilt: list[Rebuilt] = []

    def __str__(self) -> str:
        outcome = " The bundles work in detect, and scan refuses them (see --recipe)."
        return (
            f"Recipe: {self.recipe} ({self.status}). {self.reason}{outcome * (self.recipe == UNKNOWN_RECIPE)}"
        )


def check_images(loaded: Loaded, work: Path, given: str | None = None) -> RecipeCheck:
    """A check that downloaded granules is kept in `work`. Any other is tried again next time."""
    if given:
        from cloudtracks.modis.recipes import check_recipe, recipe_name

        check_recipe(recipe_name(given))
        return RecipeCheck(recipe=recipe_name(given), status="given", reason="It was named, and not checked.")
    if loaded.dataset.simulated:
        return RecipeCheck(recipe=_USUAL, status="simulated", reason="The simulator imitates this recipe.")
    kept = work / f"recipe-{loaded.dataset.fingerprint}.json"
    if kept.exists():
        return RecipeCheck.model_validate_json(kept.read_bytes())
    try:
        check = _judge(_rebuild_some(loaded.dataset.examples, work))
    except CloudtracksError as error:
        stretches = loaded.stretches()
        if stretches[True, True] > stretches[True, False]:
            reason = f"The images are equalised, as that recipe's are, but none was rebuilt. {error}"
            return RecipeCheck(recipe=_USUAL, status="assumed", reason=reason)
        reason = f"The images are not equalised, and none was rebuilt. {error}"
        return RecipeCheck(recipe=UNKNOWN_RECIPE, status="unchecked", reason=reason)
    with replacing(kept) as partial:
        partial.write_text(check.model_dump_json(), encoding="utf-8")
    return check


def _judge(rebuilt: list[Rebuilt]) -> RecipeCheck:
    """The images with tracks decide, because they are what the model learns tracks from."""
    recipes = {image.recipe for image in rebuilt if image.has_tracks}
    recipe = recipes.pop() if len(recipes) == 1 else UNKNOWN_RECIPE
    reason = f"{sum(image.recipe == recipe for image in rebuilt)} of {len(rebuilt)} rebuilt images match."
    if recipe == UNKNOWN_RECIPE:
        reason = f"No one recipe gives the images with tracks to within {TOLERANCE:g} grey levels."
    elif others := sorted({image.recipe for image in rebuilt} - {recipe}):
        reason += f" Images without tracks are {' and '.join(others)}, which gives their label away."
    status: Literal["verified", "no match"] = "no match" if recipe == UNKNOWN_RECIPE else "verified"
    return RecipeCheck(recipe=recipe, status=status, reason=reason, rebuilt=rebuilt)


def _rebuild_some(examples: list[Example], work: Path) -> list[Rebuilt]:
    """One piece each from granules spread over the data set."""
    ordered = sorted(examples, key=lambda example: bool(example.tracks))
    by_granule = {name: e for e in ordered if (name := granule_of(Path(e.name).name))}
    if not any(example.tracks for example in by_granule.values()):
        raise CloudtracksError("The images are not named after MODIS granules.")
    token, rebuilt, failure = find_token(), [], ""
    for has_tracks, count in ((True, _WITH_TRACKS), (False, _EMPTY)):
        pool = [example for example in by_granule.values() if bool(example.tracks) == has_tracks]
        for index in np.unique(np.linspace(0, len(pool) - 1, min(count, len(pool)), dtype=int)):
            try:
                rebuilt.append(_rebuild(pool[index], token, work))
            except (GranuleError, SearchError) as error:
                failure = str(error)
    if not any(image.has_tracks for image in rebuilt):
        raise CloudtracksError(failure)
    return rebuilt


def _rebuild(example: Example, token: str, work: Path) -> Rebuilt:
    # Imported here, so that training without credentials needs none of the HDF and map libraries.
    from cloudtracks.composites.scene import read_composite
    from cloudtracks.earthdata.fetch import fetch
    from cloudtracks.earthdata.search import search
    from cloudtracks.modis.recipes import RECIPES
    from cloudtracks.regions import parse_region

    name = granule_of(Path(example.name).name)
    assert name
    day = name.start.date()
    listed = search(name.platform, day, day, parse_region("-180,-90,180,90"), token)
    if not (remote := next((g for g in listed if g.name.granule_id == name.granule_id), None)):
        raise GranuleError(f"The archive does not list {name.granule_id}.")
    work.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=work) as folder:
        path = fetch(remote, Path(folder), token)
        differences = {recipe: _difference(example, read_composite(path, recipe)) for recipe in RECIPES}
    comparable = {recipe: value for recipe, value in differences.items() if value is not None}
    return Rebuilt(image=example.name, has_tracks=bool(example.tracks), differences=comparable)


def _difference(example: Example, composite: np.ndarray) -> float | None:
    """The least over flips, which training makes anyway. None if the sizes or the valid areas differ."""
    pixels, first_row = example.pixels(), HALF[0] * example.image.stem.endswith("_crop_1")
    means = []
    for down, across in ((1, 1), (-1, 1), (1, -1), (-1, -1)):
        made = composite[::down, ::across][first_row:][example.box.slices]
        if made.shape == pixels.shape and (valid := made.any(axis=2) & pixels.any(axis=2)).any():
            means.append(round(float(abs(made[valid].astype(np.int16) - pixels[valid]).mean()), 2))
    return min(means, default=None)
