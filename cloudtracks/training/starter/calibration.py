"""Set a new starter's score curve and threshold, on simulated validation scenes of both kinds of sky."""

from dataclasses import asdict, replace
from itertools import chain

from cloudtracks import lines
from cloudtracks.detect.bundle import Bundle
from cloudtracks.detect.grids import SwathLayout
from cloudtracks.detect.parameters import Linking
from cloudtracks.detect.tracer.detector import Tracer
from cloudtracks.progress import progress_bar
from cloudtracks.simulate.scenes import VALIDATION_SEED, granules_without_tracks, scenes_with_tracks
from cloudtracks.training.calibration import calibrated
from cloudtracks.training.metrics import lies_on

# Under the 0.05 that is acceptable, because so few events give a rough estimate.
_FALSE_PER_GRANULE = 0.03
_EMPTY_PER_SCENE = 3
_WEAKEST, _STRONGEST = 0.25, 0.99


def calibrate(bundle: Bundle, count: int) -> Bundle:
    """Reseal it, fitted to `count` scenes of each kind with tracks, and three times as many without."""
    linking = replace(Linking(**bundle.manifest.parameters), min_score=_WEAKEST, score_slope=0)
    lenient = bundle.manifest.model_copy(update={"parameters": asdict(linking)})
    tracer, empty = Tracer(Bundle(bundle.folder, lenient)), _EMPTY_PER_SCENE * count
    judged, least = [], _WEAKEST
    with progress_bar("Calibrating", 2 * (count + empty)) as advance:
        for cellular in (False, True):
            false = []
            scenes = chain(
                scenes_with_tracks(VALIDATION_SEED, count, cellular),
                granules_without_tracks(VALIDATION_SEED, empty, cellular),
            )
            for number, scene in enumerate(scenes):
                found = tracer.detect(scene.image(), SwathLayout())
                true = [lines.resample(track.points, 1) for track in scene.tracks]
                if number < 2 * count:  # The probability is for an even mix of scenes with and without.
                    judged += [(line.score, lies_on(line.points, true)) for line in found]
                false += [] if true else [line.score for line in found]
                advance(1)
            least = max([least, *sorted(false, reverse=True)[int(_FALSE_PER_GRANULE * empty) :]])
    linking = calibrated(linking, judged, min(least, _STRONGEST))
    if linking.min_score < 0.5 < linking.score(1):
        linking = replace(linking, min_score=0.5)
    training = bundle.manifest.training | {"calibration_lines": len(judged)}
    manifest = bundle.manifest.model_copy(update={"parameters": asdict(linking), "training": training})
    return Bundle.seal(bundle.folder, manifest, list(manifest.files))
