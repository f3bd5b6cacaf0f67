"""Turn the tracer's evidence into a probability, and set its threshold, on simulated validation scenes."""

from dataclasses import asdict, replace
from itertools import chain

from cloudtracks import lines
from cloudtracks.detect.bundle import Bundle
from cloudtracks.detect.parameters import Linking
from cloudtracks.detect.tracer.detector import Tracer
from cloudtracks.detect.tracer.linker import link
from cloudtracks.progress import progress_bar
from cloudtracks.simulate.scenes import VALIDATION_SEED, granules_without_tracks, scenes_with_tracks
from cloudtracks.training.calibration import calibrated
from cloudtracks.training.metrics import lies_on

# Under the 0.1 that is aimed for, because so few events give a rough estimate.
_FALSE_PER_GRANULE = 0.07
_EMPTY_PER_SCENE = 3
_WEAKEST, _STRONGEST = 0.25, 0.99


def calibrate(bundle: Bundle, count: int) -> Bundle:
    """Reseal the bundle, after `count` scenes with tracks and three times as many granules without."""
    tracer, linking = Tracer(bundle), Linking(min_score=_WEAKEST)
    seed, empty, judged, false = VALIDATION_SEED, _EMPTY_PER_SCENE * count, [], []
    scenes = chain(scenes_with_tracks(seed, count), granules_without_tracks(seed, empty))
    with progress_bar("Calibrating", count + empty) as advance:
        for number, scene in enumerate(scenes):
            found = link(tracer.predict(scene.image()), linking)
            true = [lines.resample(track.points, 1) for track in scene.tracks]
            if number < 2 * count:  # The probability is for an even mix of the two kinds of scene.
                judged += [(line.score, lies_on(line.points, true)) for line in found]
            false += [] if true else [line.score for line in found]
            advance(1)
    allowed = int(_FALSE_PER_GRANULE * empty)
    least = sorted(false + [_WEAKEST] * (allowed + 1), reverse=True)[allowed]
    linking = calibrated(linking, judged, min(least, _STRONGEST))
    if linking.min_score < 0.5 < linking.score(1):
        linking = replace(linking, min_score=0.5)
    training = bundle.manifest.training | {"calibration_lines": len(judged)}
    manifest = bundle.manifest.model_copy(update={"parameters": asdict(linking), "training": training})
    return Bundle.seal(bundle.folder, manifest, list(manifest.files))
