from typing import Annotated

from typer import Option

from cloudtracks.cli import analysis_options as shared


def report(
    catalogue: shared.Catalogue,
    out: Annotated[str, Option(metavar="FILE", help="The page to write.")] = "report.html",
    compare: Annotated[str, Option(metavar="DAY", help="The date to give the change at.")] = "2020-01-01",
    baseline_years: shared.BaselineYears = None,
    region: shared.Regions = None,
    platform: shared.Platforms = None,
    start: shared.Start = None,
    end: shared.End = None,
    max_view: shared.MaxView = None,
    score: shared.Score = "low",
    measure: shared.Measure = "km",
    per: shared.Per = "low-cloud",
) -> None:
    """Write one self-contained HTML page: changes, plots, coverage, provenance and a map of the tracks."""
    from cloudtracks.analysis.report import write_report

    write_report(
        catalogue,
        out,
        compare,
        baseline_years,
        regions=region,
        platforms=platform,
        start=start,
        end=end,
        max_view=max_view,
        score=score,
        measure=measure,
        per=per,
    )
    print(out)
