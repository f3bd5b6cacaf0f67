"""report.md: the scores, what each part of the method adds, and the plot of the search for cut-offs."""

from collections import Counter
from collections.abc import Sequence
from itertools import islice
from pathlib import Path

import numpy as np
from matplotlib import colormaps
from matplotlib.figure import Figure

from cloudtracks.images import write_image
from cloudtracks.patterns.folder import KaggleFolder
from cloudtracks.patterns.maps import MIN_AREAS, MIN_PRESENCES, POWERS, THRESHOLDS, Cutoffs, Search
from cloudtracks.patterns.masks import PATTERNS
from cloudtracks.patterns.scenes import COLOURS, draw_masks
from cloudtracks.patterns.score import interval
from cloudtracks.patterns.training.ensembles import Variant
from cloudtracks.patterns.training.plan import Part, PatternData
from cloudtracks.storage.files import replacing
from cloudtracks.training.markdown import plain, table

REPORT = "report.md"
FILES = ("cutoffs.png", "examples.png", REPORT)

_EXAMPLES = 6


def describe(dataset: PatternData, source: KaggleFolder) -> str:
    counts = ", ".join(f"{count:,} {part}" for part, count in sorted(Counter(dataset.index.parts).items()))
    how = "as splits.csv says" if source.splits_file else "at random, as there is no splits.csv"
    rows, columns = source.grid(dataset.index.names[0])
    return f"Images: {counts}; split {how}. The labels are counted on {columns} x {rows} pixels."


def write_report(
    folder: Path, data: str, bundled: Sequence[Variant], others: Sequence[Variant], parts: Sequence[Part]
) -> str:
    """`bundled` has the ensemble and any distilled model. Returns the tables of scores."""
    whole, others = bundled[0], [*bundled[1:], *others]
    areas = "\n\n".join(_areas(variant, parts[-1]) for variant in bundled)
    tables = "\n\n".join(_scores(whole, others, part) for part in parts)
    with replacing(folder / "cutoffs.png") as partial:
        _search_figure(whole.search, whole.cutoffs).savefig(partial, format="png", dpi=110)
    write_image(folder / "examples.png", _examples(whole))
    cutoffs = whole.cutoffs
    chosen = [
        [name, f"{cutoff.threshold:g}", f"{cutoff.min_area:.0%}", f"{cutoff.min_presence:g}"]
        for name, cutoff in zip(PATTERNS, cutoffs.patterns, strict=True)
    ]
    text = (
        f"# Cloud patterns\n\n{plain(data)}\n\n"
        f"The bundle holds {', '.join(run.title for run in whole.runs)}.\n\n{tables}\n\n"
        "Brackets hold 95% intervals, from a bootstrap of whole groups. Cut-offs are chosen for each row on "
        "the validation set, so the scores there are a little high. A distilled model has the ensemble's. "
        "Without post-processing, masks are cut at 0.5 and all are kept.\n\n"
        f"## Areas\n\nOn the {parts[-1]} set, as shares of what was observed. Dice rewards leaving out a "
        "doubtful mask, so areas and frequencies come from the probabilities, which the validation set "
        f"calibrates.\n\n{areas}\n\n"
        f"## Cut-offs\n\nThey apply to a mask times its presence to the power {cutoffs.power}.\n\n"
        f"{table(['', 'Threshold', 'Least area', 'Least presence'], chosen)}\n\n"
        "![Dice against the cut-offs](cutoffs.png)\n\n"
        "## Examples\n\nThe first validation images. Lines are the labels, and tints are model-labelled.\n\n"
        "![Labels and predictions](examples.png)\n"
    )
    with replacing(folder / REPORT) as partial:
        partial.write_text(text, encoding="utf-8")
    return tables


def _scores(whole: Variant, others: Sequence[Variant], part: Part) -> str:
    groups = whole.dataset.groups(whole.dataset.part(part))

    def cell(scores: np.ndarray, sign: str = "") -> str:
        ends = interval(scores.mean(axis=1), groups)
        return f"{scores.mean():{sign}.4f}" + (
            f" ({ends[0]:{sign}.3f} to {ends[1]:{sign}.3f})" if ends else ""
        )

    rows = [
        [
            variant.title,
            cell(variant.scores(part)),
            "" if variant is whole else cell(variant.scores(part) - whole.scores(part), "+"),
            *(f"{score:.3f}" for score in variant.scores(part).mean(axis=0)),
        ]
        for variant in (whole, *others)
    ]
    return f"## {part.capitalize()} set\n\n{table(['', 'Dice', 'Change', *PATTERNS], rows)}"


def _areas(variant: Variant, part: Part) -> str:
    groups, rows = np.array(variant.dataset.groups(variant.dataset.part(part))), []

    def cell(values: np.ndarray, with_interval: bool) -> str:
        seen = np.isfinite(values)
        ends = with_interval and interval(values[seen], groups[seen].tolist())
        return f"{values[seen].mean():.1%}" + (f" ({ends[0]:.1%} to {ends[1]:.1%})" if ends else "")

    for title, shares in variant.shares(part).items():
        rows.append([title, *(cell(values, title.endswith("labelled")) for values in shares.T)])
    return table([variant.title, *PATTERNS], rows)


def _search_figure(search: Search, chosen: Cutoffs) -> Figure:
    """The paper's Figure 9, and beside it each pattern's own search."""
    figure = Figure((11, 4.2), layout="constrained")
    left, right = figure.subplots(1, 2)
    shared = search.paper_scores()[:, ::4]
    left.set_prop_cycle(color=colormaps["viridis"](np.linspace(0, 0.9, shared.shape[1])))
    left.plot(THRESHOLDS, shared, label=[f"{share:.0%}" for share in MIN_AREAS[::4]])
    left.set(title="As in the paper: one choice for all patterns", ylim=shared.max() + np.array([-0.1, 0.01]))
    left.legend(title="Least area")
    searched = search.scores[POWERS.index(chosen.power)]
    for name, colour, cutoff, scores in zip(PATTERNS, COLOURS, chosen.patterns, searched, strict=True):
        curve = scores[
            :,
            np.searchsorted(MIN_AREAS, cutoff.min_area),
            np.searchsorted(MIN_PRESENCES, cutoff.min_presence),
        ]
        star = [np.searchsorted(THRESHOLDS, cutoff.threshold)]
        right.plot(THRESHOLDS, curve, "*-", markevery=star, ms=13, color=np.divide(colour, 255), label=name)
    right.set_title("Each pattern at its chosen least area and presence")
    right.legend(loc="center left", bbox_to_anchor=(1, 0.5))
    for axes in (left, right):
        axes.set(xlabel="Threshold", ylabel="Dice on the validation set")
        axes.grid(alpha=0.3)
    return figure


def _examples(whole: Variant) -> np.ndarray:
    cases = zip(whole.dataset.part("validation"), whole.cases("validation"), strict=True)
    pictures = [
        draw_masks(whole.dataset.images[number], whole.cutoffs.masks(maps, seen), truth)
        for number, (maps, seen, truth) in islice(cases, _EXAMPLES)
    ]
    pictures += [np.zeros_like(pictures[0])] * (len(pictures) % 2)
    return np.vstack([np.hstack(pair) for pair in zip(pictures[::2], pictures[1::2], strict=True)])
