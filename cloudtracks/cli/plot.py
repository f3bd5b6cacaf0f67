from pathlib import PurePath
from typing import Annotated

from typer import Option

from cloudtracks.cli import analysis_options as shared
from cloudtracks.errors import CloudtracksError


def plot(
    catalogue: shared.Catalogue,
    out: Annotated[
        str, Option(metavar="DIR|FILE", help="A folder or, for one plot, a .png, .pdf, .svg or .jpg.")
    ] = "plots",
    kind: Annotated[
        list[str] | None,
        Option(
            metavar="NAME",
            help="density, series, season, view, contrast, coverage or clouds; repeatable. "
            "Default: all into a folder, or density into a file.",
        ),
    ] = None,
    track: Annotated[
        list[str] | None, Option(metavar="ID", help="Draw this track over its composite; repeatable.")
    ] = None,
    composites: shared.Composites = None,
    region: shared.Regions = None,
    platform: shared.Platforms = None,
    start: shared.Start = None,
    end: shared.End = None,
    max_view: shared.MaxView = None,
    score: shared.Score = "low",
    measure: shared.Measure = "km",
    per: shared.Per = "low-cloud",
) -> None:
    """Draw a density map, time series, the seasonal cycle, view-angle bias, or one track."""
    from cloudtracks.analysis import Selection, plots
    from cloudtracks.analysis.basis import for_rates
    from cloudtracks.analysis.effects import has_clouds
    from cloudtracks.analysis.selection import choices

    selection = Selection(
        catalogue,
        regions=region,
        platforms=platform,
        start=start,
        end=end,
        max_view=max_view,
        score=score,
        measure=measure,
        per=per,
    )
    kinds, tracks = choices("plot", kind, list(plots.PLOTS)), track or []
    one_file = PurePath(out).suffix[1:].isalpha()
    if not kinds and not tracks:
        every = tuple(name for name in plots.PLOTS if name != "clouds" or has_clouds(selection))
        kinds = every[:1] if one_file else every
    if one_file and len(kinds) + len(tracks) > 1:
        raise CloudtracksError(f"{out} can hold one plot. Give a folder for several.")
    if kinds:
        selection = for_rates(selection)
    for name in (*kinds, *tracks):
        figure = (
            plots.PLOTS[name](selection) if name in kinds else plots.plot_track(selection, name, composites)
        )
        plots.save(figure, path := out if one_file else f"{out.rstrip('/')}/{name.strip()}.png")
        print(path)
