import json
import sys
from pathlib import Path
from typing import Annotated

from typer import Option

from cloudtracks.cli import training_options as shared


def evaluate(
    truth: Annotated[Path, Option(metavar="DIR", help="Labelme files with the true tracks.")],
    predicted: Annotated[Path, Option(metavar="DIR", help="Labelme files of the same names.")],
    as_json: Annotated[
        bool, Option("--json", help="Print one JSON object. Undefined scores are null.")
    ] = False,
    labels: shared.Labels = None,
) -> None:
    """Score predicted tracks against true ones, with the CloudTracks paper's metrics and ours."""
    from cloudtracks.training import evaluate as api
    from cloudtracks.training.metrics import to_text

    evaluation = api.evaluate(truth, predicted, labels or ())
    for remark in evaluation.remarks:
        print(f"Warning: {remark}", file=sys.stderr)
    print(
        json.dumps(evaluation.scores)
        if as_json
        else f"Images: {evaluation.images}\n{to_text(evaluation.scores)}"
    )
