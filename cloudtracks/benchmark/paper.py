"""The figures that the CloudTracks paper (Zenodo record 10042922) prints. None of them is ours."""

COUNTS = {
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

NO_TRACKS_MAE = COUNTS["tracks"][2] / (COUNTS["with tracks"][2] + COUNTS["without tracks"][2])


def paper_scores() -> dict[str, dict[str, dict[str, float]]]:
    """Mean and deviation by model and by our metrics' names. The printed F1 is half the true one."""
    models = {}
    for name, count_mae in _COUNT_MAE.items():
        pairs = {"count_mae": count_mae}
        for form, table in (("paper", _TABLE_3), ("strict", _TABLE_4)):
            pairs |= {f"{form}_{column}": pair for column, pair in zip(_COLUMNS, table[name], strict=True)}
            mean, deviation = pairs.pop(f"{form}_printed_f1")
            pairs[f"{form}_f1"] = 2 * mean, 2 * deviation
        models[name] = {key: {"mean": mean, "deviation": spread} for key, (mean, spread) in pairs.items()}
    return models
