"""Carry out a run of adapting: train, set old against new on the held-out days, and publish the better."""

from collections.abc import Callable, Iterator, Sequence
from copy import deepcopy
from dataclasses import asdict, replace
from functools import partial
from math import ceil
from pathlib import Path

import numpy as np

from cloudtracks import lines
from cloudtracks.detect.bundle import MANIFEST, Bundle, Manifest
from cloudtracks.detect.parameters import Linking
from cloudtracks.detect.tracer.detector import Tracer
from cloudtracks.detect.tracer.linker import link
from cloudtracks.errors import CloudtracksError
from cloudtracks.modis.names import GranuleName
from cloudtracks.progress import progress_bar
from cloudtracks.storage.files import replacing
from cloudtracks.training.adapting.contest import WEAKEST, Findings, Outcome, evidence_for
from cloudtracks.training.adapting.lessons import Lesson, make_job, move_back, planted_crop, simulated_crops
from cloudtracks.training.adapting.plan import AdaptRun
from cloudtracks.training.adapting.skies import Picture, Sky
from cloudtracks.training.device import announce, choose_device
from cloudtracks.training.loop import CHECKPOINT, fit, step_seconds
from cloudtracks.training.runs import Publisher, bundle_files, execute
from cloudtracks.training.starter.network import read_tracer, write_tracer
from cloudtracks.training.starter.painting import DrawnPlume

# It gives a granule's stored scene, or None if that cannot be used.
type Reader = Callable[[str], Picture | None]

_TEST_CROPS, _MOST_CROPS_PER_SCENE, _TEST_PLUMES = 160, 30, 150


class _Model:
    """A tracer that keeps every line, with its evidence for a score."""

    def __init__(self, bundle: Bundle) -> None:
        self._tracer, self.linking = Tracer(bundle), Linking(**bundle.manifest.parameters)
        self.km = (self.linking.grid_km or 1) / self.linking.zoom

    def trace(self, cells: np.ndarray) -> list[lines.Line]:
        weakest = min(WEAKEST, max(self.linking.least_evidence, 0))
        return link(self._tracer.predict(cells), replace(self.linking, min_score=weakest, score_slope=0))


def adapt_tracer(run: AdaptRun, old: Bundle, read: Reader, out: Path, say: Callable[[str], object]) -> Bundle:
    """Finish the run, and return the bundle that is then in `out`."""
    publisher = Publisher(run.parent.parent, begun=(), finished="runs/*/result.json")
    publisher.check(bundle_files(out))
    choose_device(run.device)
    publisher.begin()
    say(
        f"Adapting {old.model_id} to {_in_words(run, run.training_scenes)}. "
        f"Held out: {_in_words(run, run.held_out_scenes)}."
    )
    execute([run], lambda run: _train(run, old, read, say))
    outcome, new = Outcome.model_validate_json(run.result.read_bytes()), Bundle.open(run.bundle)
    say(f"\n{outcome.markdown()}\n")
    if not (objection := outcome.objection()):
        new = publisher.publish(new, out)
        say(f"The new model is better. Wrote {new.model_id} to {out}")
        return new
    # An earlier run's model may be in use, and may be better than either.
    kept = Bundle.open(out) if (out / MANIFEST).exists() else publisher.publish(old, out)
    say(
        f"The new model is not kept, because {objection}. {out} holds {kept.model_id}.\n"
        f"More days, more --steps or some reviewed scenes may help. To inspect it, see {new.folder}"
    )
    return kept


def _train(run: AdaptRun, old: Bundle, read: Reader, say: Callable[[str], object]) -> None:
    network, before = read_tracer(old), _Model(old)
    skies = _skies(run.training_scenes, read, before.km, "Reading scenes")
    lessons = [Lesson.of(sky, before.trace(sky.image), before.linking.least_evidence) for sky in skies]
    job = partial(make_job, lessons=lessons, simulated=simulated_crops(run, before.km), run=run)
    announce(run.device, [(lambda: step_seconds(job(deepcopy(network))), run.steps)], say)
    fit(job(network), run.folder)
    lessons.clear()
    move_back(network, read_tracer(old))

    manifest = _manifest(run, old)
    bundle = Bundle.seal(run.bundle, manifest, write_tracer(network, run.bundle))
    outcome = _contest(run, before, _Model(bundle), read)
    changes = {
        "parameters": asdict(_raised(before.linking, outcome.thresholds[1] - outcome.thresholds[0])),
        "scores": {"simulated": run.simulated, "held_out": outcome.model_dump()},
    }
    Bundle.seal(run.bundle, manifest.model_copy(update=changes), list(bundle.manifest.files))
    with replacing(run.result) as unfinished:
        unfinished.write_text(outcome.model_dump_json(), encoding="utf-8")
    (run.folder / CHECKPOINT).unlink()


def _skies(names: Sequence[str], read: Reader, km: float, title: str) -> Iterator[Sky]:
    usable = 0
    with progress_bar(title, len(names)) as advance:
        for name in names:
            if picture := read(name):
                usable += 1
                yield Sky.of(picture, km)
            advance(1)
    if 2 * usable <= len(names):
        raise CloudtracksError(
            f"Only {usable} of {len(names)} stored scenes could be read. Run `cloudtracks verify`."
        )


def _contest(run: AdaptRun, old: _Model, new: _Model, read: Reader) -> Outcome:
    """Both models see the same scenes, and the same planted tracks, which training did not use."""
    rng, threshold = np.random.default_rng([run.seed, 13]), old.linking.least_evidence
    crops = min(ceil(_TEST_CROPS / len(run.held_out_scenes)), _MOST_CROPS_PER_SCENE)
    plumes = [
        DrawnPlume.random(rng, old.km) for _ in range(min(_TEST_PLUMES, crops * len(run.held_out_scenes)))
    ]
    findings, any_reviewed = (Findings(), Findings()), False
    for sky in _skies(run.held_out_scenes, read, old.km, "Old against new"):
        traced = [sky.over_ocean(model.trace(sky.image)) for model in (old, new)]
        planted = [planted_crop(rng, sky, plumes) for _ in range(crops)]
        for model, found, noted in zip((old, new), traced, findings, strict=True):
            noted.add(sky, found, [line for line in traced[0] if line.score >= threshold])
            for image, tracks in planted:
                noted.planted += evidence_for(tracks, model.trace(image)) if tracks else []
        any_reviewed |= sky.true is not None
    return Outcome.of(*findings, threshold, any_reviewed)


def _raised(linking: Linking, rise: float) -> Linking:
    """The score curve moves with the threshold, so that a score keeps about its meaning."""
    if linking.score_slope:
        return replace(linking, score_midpoint=round(linking.score_midpoint + rise, 6))
    return replace(linking, min_score=linking.min_score + rise)


def _manifest(run: AdaptRun, old: Bundle) -> Manifest:
    scenes = _in_words(run, run.training_scenes)
    return Manifest(
        name=run.title,
        kind="tracer",
        recipe=old.manifest.recipe,
        trained_on=f"{old.manifest.trained_on} Then adapted with simulated tracks planted in {scenes}.",
        parameters=old.manifest.parameters,
        training=run.decisive(),
    )


def _in_words(run: AdaptRun, scenes: Sequence[str]) -> str:
    days = {name.start.date() for name in map(GranuleName.parse, scenes) if name}
    reviewed = sum(scene in run.reviews for scene in scenes)
    kind = "simulated " * run.simulated
    return (
        f"{len(scenes)} {kind}scenes of {len(days)} days from {min(days)} to {max(days)}"
        + f", {reviewed} of them reviewed" * bool(reviewed)
    )
