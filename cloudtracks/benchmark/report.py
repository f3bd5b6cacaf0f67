"""The benchmark's results as data, and as the paper's tables with its figures beside ours."""

from collections.abc import Sequence
from statistics import fmean, stdev
from typing import Any

from cloudtracks.benchmark.protocol import PUBLISHED_BY, BenchmarkSettings, ModelTrials, Trial
from cloudtracks.splits import SPLITS
from cloudtracks.training.markdown import plain, table
from cloudtracks.training.tracks.plan import Prepared

# The figures that the CloudTracks paper (Zenodo record 10042922) prints. None of them is ours.
PAPER_COUNTS = {
    "with tracks": (1433, 415, 205),
    "without tracks": (1066, 305, 136),
    "tracks": (8786, 2568, 1141),
}

_COLUMNS = ("iou", "precision", "recall", "printed_f1", "specificity")
_TABLE_3 = {
    "watson-parris": ((48.65, 2.28), (63.57, 3.06), (49.55, 3.74), (27.83, 1.66), (99.88, 0.01)),
    "best-semantic": ((61.29, 1.11), (77.63, 1.29), (71.69, 1.98), (37.26, 0.27), (99.89, 0.01)),
    "best-instance": ((57.55, 0.24), (74.26, 1.02), (67.84, 0.71), (35.45, 0.06), (99.88, 0.01)),
}
_TABLE_4 = {
    "watson-parris": ((17.30, 1.22), (41.06, 1.40), (31.30, 2.86), (17.75, 1.18), (99.80, 0.01)),
    "best-semantic": ((26.44, 0.17), (48.61, 1.02), (51.10, 0.87), (24.91, 0.11), (99.76, 0.01)),
    "best-instance": ((26.64, 0.84), (49.08, 2.38), (53.72, 1.21), (25.62, 0.41), (99.76, 0.03)),
}
_COUNT_MAE = {"watson-parris": (4.99, 0.54), "best-semantic": (1.90, 0.11), "best-instance": (1.64, 0.05)}

NO_TRACKS_MAE = PAPER_COUNTS["tracks"][2] / (
    PAPER_COUNTS["with tracks"][2] + PAPER_COUNTS["without tracks"][2]
)

_NO_TRACKS = 'always "no tracks"'
_PAPER = "{} (the paper, on CloudTracks)"


def paper_scores() -> dict[str, dict[str, dict[str, float]]]:
    """Mean and deviation by model and by our metrics' names. The printed F1 is half the true one."""
    models = {}
    for name, count_mae in _COUNT_MAE.items():
        pairs = {"count_mae": count_mae}
        for form, printed in (("paper", _TABLE_3), ("strict", _TABLE_4)):
            pairs |= {f"{form}_{column}": pair for column, pair in zip(_COLUMNS, printed[name], strict=True)}
            mean, deviation = pairs.pop(f"{form}_printed_f1")
            pairs[f"{form}_f1"] = 2 * mean, 2 * deviation
        models[name] = {key: {"mean": mean, "deviation": spread} for key, (mean, spread) in pairs.items()}
    return models


def gather_results(
    settings: BenchmarkSettings, prepared: Prepared, outcomes: dict[str, ModelTrials], best: Trial
) -> dict[str, Any]:
    """The content of report.json. The sweep's losers show their validation scores only."""
    models = {
        name: {
            "settings": outcome.best.run.model.model_dump(),
            "test": _spread([trial.result.test for trial in outcome.finished]),
            "validation": _spread([trial.result.validation for trial in outcome.finished]),
            "withheld": outcome.best.result.objection(),
            "seeds": [_describe(trial) | {"test": trial.result.test} for trial in outcome.seeds],
            "sweep": [_describe(trial) for trial in outcome.sweep],
        }
        for name, outcome in outcomes.items()
    }
    contest = best.result.verdict and best.result.verdict.validation
    return {
        "profile": settings.profile,
        "data": _data_facts(prepared),
        "models": models,
        "starter_validation": contest.before if contest else {},
        "starter_is_better": bool(contest and contest.loss()),
        "no_tracks_count_mae": fmean(len(example.tracks) for example in prepared.dataset.split("test")),
        "best": {"model": best.run.model.name, "chosen_by": f"validation {PUBLISHED_BY}"} | _describe(best),
        "paper": {"models": paper_scores(), "no_tracks_count_mae": NO_TRACKS_MAE},
    }


def _data_facts(prepared: Prepared) -> dict[str, Any]:
    return {
        "description": prepared.dataset.description,
        "simulated": prepared.dataset.simulated,
        "fingerprint": prepared.dataset.fingerprint,
        "split": prepared.loaded.splitting,
        "uncertain": prepared.uncertain,
        "counts": _by_split(prepared.counts()),
        "paper_counts": _by_split(PAPER_COUNTS),
        "stretch": prepared.stretch(),
        "recipe_check": prepared.check.model_dump(),
        "remarks": prepared.loaded.remarks,
    }


def _by_split(counts: dict[str, Any]) -> dict[str, dict[str, int]]:
    return {name: dict(zip(SPLITS, row, strict=True)) for name, row in counts.items()}


def _describe(trial: Trial) -> dict[str, Any]:
    run = {"run": trial.run.folder.name, "seed": trial.run.seed}
    run |= trial.run.model.model_dump(include={"optimiser", "learning_rate"})
    return run | trial.result.model_dump(include={"failure", "threshold", "validation"})


def _spread(runs: Sequence[dict[str, float | None]]) -> dict[str, dict[str, float | None]]:
    """The mean and sample deviation over the runs in which a score is defined."""
    values = {key: [v for run in runs if (v := run[key]) is not None] for key in (runs[0] if runs else ())}
    return {
        key: {"mean": fmean(found) if found else None, "deviation": stdev(found) if len(found) > 1 else None}
        for key, found in values.items()
    }


def to_markdown(results: dict[str, Any]) -> str:
    data = " (simulated data)" if results["data"]["simulated"] else ""
    rows = []
    for name in dict.fromkeys([*results["models"], *results["paper"]["models"]]):
        if name in results["models"]:
            rows.append((name + data, results["models"][name]["test"]))
        if name in results["paper"]["models"]:
            rows.append((_PAPER.format(name), results["paper"]["models"][name]))
    trivial = [
        (_NO_TRACKS + data, {"count_mae": {"mean": results["no_tracks_count_mae"]}}),
        (_PAPER.format(_NO_TRACKS), {"count_mae": {"mean": results["paper"]["no_tracks_count_mae"]}}),
    ]
    counting = table(
        ["Model", "Count MAE", "Track F1", "Relaxed IoU"],
        [
            [name, *(_cell(s.get(key)) for key in ("count_mae", "track_f1", "relaxed_iou"))]
            for name, s in rows + trivial
        ],
    )
    return "\n\n".join(
        [
            "## Results on the test set",
            "\n".join(f"- {plain(caveat)}" for caveat in _caveats(results)),
            "### With tolerance (the paper's Table 3)",
            _pixel_table("paper", rows),
            "### Without tolerance (the paper's Table 4)",
            _pixel_table("strict", rows),
            "### Counts and whole tracks",
            counting,
            "## Runs on the validation set",
            _runs_table(results["models"], results["starter_validation"]),
            _published(results),
        ]
    )


def _published(results: dict[str, Any]) -> str:
    best, models = results["best"], results["models"]
    sentences = [f"{name} is not published: {m['withheld']}." for name, m in models.items() if m["withheld"]]
    if not models[best["model"]]["withheld"]:
        sentences.append(f"Published as best/: {best['run']}, by {best['chosen_by']}.")
        if results["starter_is_better"]:
            sentences.append("The starter model does better than that on this validation set.")
    return plain(" ".join(sentences))


def _caveats(results: dict[str, Any]) -> list[str]:
    caveats = ["Mean ± deviation over seeds, in percent. The paper prints F1 without its factor of 2."]
    if results["data"]["simulated"]:
        caveats.append("Our rows are from simulated data. They say nothing about skill on CloudTracks.")
    if results["profile"] == "quick":
        caveats.append(
            "The quick profile trains briefly on small pieces. It does not compare with the paper."
        )
    if "watson-parris" in results["models"]:
        caveats.append(
            "watson-parris learnt from the same labels as the others here. In the paper it learnt from "
            "older, uncorrected ones (Zenodo record 7038715)."
        )
    for name, model in results["models"].items():
        if failed := sum(bool(seed["failure"]) for seed in model["seeds"]):
            caveats.append(
                f"{name} diverged with {failed} of {len(model['seeds'])} seeds, which are left out."
            )
        if not model["settings"]["pretrained"] and model["settings"]["encoder"]:
            caveats.append(f"{name} started from random weights, not from ImageNet.")
    return caveats


def _pixel_table(form: str, rows: list[tuple[str, dict[str, Any]]]) -> str:
    columns = (("iou", 1), ("precision", 1), ("recall", 1), ("f1", 1), ("f1", 0.5), ("specificity", 1))
    return table(
        ["Model", "IoU", "Precision", "Recall", "F1", "F1 as printed", "Specificity"],
        [
            [name, *(_cell(scores.get(f"{form}_{key}"), scale) for key, scale in columns)]
            for name, scores in rows
        ],
    )


def _runs_table(models: dict[str, Any], starter: dict[str, Any]) -> str:
    keys = "paper_iou", "count_mae", "track_f1"
    rows = [["the starter model", "", *(_cell({"mean": starter.get(key)}) for key in keys)]]
    for model in models.values():
        for name, run in {run["run"]: run for run in model["sweep"] + model["seeds"]}.items():
            values = run["threshold"], *map(run["validation"].get, keys)
            rows.append(
                [name, *("diverged" if run["failure"] else _cell({"mean": value}) for value in values)]
            )
    return table(["TrackRun", "Threshold", "IoU", "Count MAE", "Track F1"], rows)


def _cell(score: dict[str, float | None] | None, scale: float = 1) -> str:
    values = (score.get(part) for part in ("mean", "deviation")) if score else ()
    return " ± ".join(f"{value * scale:.2f}" for value in values if value is not None) or "n/a"
