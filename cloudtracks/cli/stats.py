from typing import Annotated

from typer import Option

from cloudtracks.cli import analysis_options as shared


def stats(
    catalogue: shared.Catalogue,
    by: Annotated[
        list[str] | None,
        Option(
            metavar="KEY", help="region, month, year, season, platform or view; repeatable. Default: year."
        ),
    ] = None,
    compare: Annotated[
        str | None,
        Option(metavar="DAY", help="Give the change at this date, like 2020-01-01, in place of rates."),
    ] = None,
    baseline_years: shared.BaselineYears = None,
    out: Annotated[
        str | None, Option(metavar="FILE", help="Write a .csv or a .parquet (GeoParquet).")
    ] = None,
    region: shared.Regions = None,
    platform: shared.Platforms = None,
    start: shared.Start = None,
    end: shared.End = None,
    max_view: shared.MaxView = None,
    score: shared.Score = "low",
    measure: shared.Measure = "km",
    per: shared.Per = "low-cloud",
) -> None:
    """Give rates of tracks per area observed, or their change at a date, with 95% intervals.

    Did tracks fall after the 2020 sulphur rule? cloudtracks stats CATALOGUE --compare 2020-01-01
    """
    from cloudtracks import analysis
    from cloudtracks.analysis import files, wording
    from cloudtracks.analysis.basis import with_basis
    from cloudtracks.analysis.change import compare_periods
    from cloudtracks.analysis.periods import Periods

    if out:
        files.result_format(out)
    selection = analysis.Selection(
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
    if compare:
        periods = Periods.around(selection, compare, baseline_years)
        result = compare_periods(periods, by or ())
        sheet = wording.change_sheet(result, periods)
    else:
        selection = with_basis(selection)
        result = analysis.rates(selection, by or "year")
        sheet = wording.rate_sheet(result, selection)
    if out:
        files.write_result(result, out)
        print(f"Wrote {len(result):,} rows to {out}", sheet.title, *sheet.cautions, sep="\n")
    else:
        print(sheet)
