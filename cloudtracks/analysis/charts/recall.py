"""The recall of planted tracks, by each of their traits."""

from dataclasses import replace

from cloudtracks.analysis.charts.framing import curve, new_chart
from cloudtracks.analysis.charts.parts import COLOURS, GREY, MARK, Chart, Panel
from cloudtracks.analysis.completeness.recall import CLASSES, MEANING, SHARES, recall_frame
from cloudtracks.analysis.question import Question

_APART, _MOST_TICKS = 0.16, 8


def recall_chart(question: Question) -> Chart:
    """A panel for each trait, with a curve for each side of the day."""
    basis = question.basis
    frame, notes = recall_frame(basis, (), question.day if question.has_both_sides else None)
    periods = sorted(frame["period"].unique())
    colours = (GREY, MARK) if len(periods) > 1 else (COLOURS["both"],)
    panels = []
    for trait, rows in frame.groupby("by", sort=False):
        names, curves = list(rows["class"].unique()), []
        for number, (when, colour) in enumerate(zip(periods, colours, strict=True)):
            own = rows[rows["period"] == when]
            x = own["class"].map(names.index).to_numpy(float) + _APART * (number - (len(periods) - 1) / 2)
            curves.append(curve(when * (len(periods) > 1), colour, x, own, SHARES, style="points"))
        title = CLASSES[str(trait)][1] if trait in CLASSES else str(trait).title()
        ticks = dict(list(enumerate(names))[:: -(-len(names) // _MOST_TICKS)])
        panels.append(Panel(title, "Recall (%)", curves, "", (-0.5, len(names) - 0.5), (0, 100), ticks))
    caption, instead = f"{MEANING} Bars are 95% intervals.", " ".join(notes)
    chart = new_chart(
        basis, "Recall of planted tracks", panels, frame, caption=caption, columns=2, instead=instead
    )
    return replace(chart, notes=[*chart.notes, *notes]) if panels else chart
