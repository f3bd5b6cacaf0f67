"""The commands that analyse a catalogue: `stats`, `plot`, `report`, `export` and `clouds`."""

from pathlib import Path, PurePath
from typing import Annotated

from typer import Argument, Exit, Option

from cloudtracks.errors import CloudtracksError

Catalogue = Annotated[str, Argument(help="A catalogue's folder or s3:// address.")]
Regions = Annotated[
    list[str] | None,
    Option(
        metavar="NAME|W,S,E,N|FILE",
        help="Repeatable; all is everywhere. Default: the scanned regions for rates, everywhere for tracks.",
    ),
]
Platforms = Annotated[list[str] | None, Option(metavar="terra|aqua", help="Default: both.")]
Start = Annotated[str | None, Option(metavar="WHEN", help="The first year, month or day, like 2016-06.")]
End = Annotated[str | None, Option(metavar="WHEN", help="The last, which is included.")]
MaxView = Annotated[int | None, Option(metavar="30|45|55", help="Leave out larger view angles.")]
Score = Annotated[str, Option(metavar="low|medium|high", help="Which of the three score thresholds.")]
Measure = Annotated[str, Option(metavar="km|tracks|area", help="What a rate counts.")]
Per = Annotated[str, Option(metavar="low-cloud|ocean", help="The area that it is divided by.")]
BaselineYears = Annotated[
    int | None,
    Option(
        metavar="N", help="The years before the date to compare with. Default: 5, or back to the rule before."
    ),
]
Composites = Annotated[str | None, Option(metavar="STORE", help="Default: CATALOGUE/composites.zarr.")]


_LISTED = 20


def stats(
    catalogue: Catalogue,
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
    baseline_years: BaselineYears = None,
    out: Annotated[
        str | None, Option(metavar="FILE", help="Write a .csv or a .parquet (GeoParquet).")
    ] = None,
    region: Regions = None,
    platform: Platforms = None,
    start: Start = None,
    end: End = None,
    max_view: MaxView = None,
    score: Score = "low",
    measure: Measure = "km",
    per: Per = "low-cloud",
) -> None:
    """Give rates of tracks per area observed, or their change at a date, with 95% intervals.

    Did tracks fall after the 2020 sulphur rule? cloudtracks stats CATALOGUE --compare 2020-01-01
    """
    from cloudtracks import analysis
    from cloudtracks.analysis import files, wording
    from cloudtracks.analysis.basis import Basis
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
        selection = Basis(selection)
        result = analysis.rates(selection, by or "year")
        sheet = wording.rate_sheet(result, selection)
    if out:
        files.write_result(result, out)
        print(f"Wrote {len(result):,} rows to {out}", sheet.title, *sheet.cautions, sep="\n")
    else:
        print(sheet)


def plot(
    catalogue: Catalogue,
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
    composites: Composites = None,
    region: Regions = None,
    platform: Platforms = None,
    start: Start = None,
    end: End = None,
    max_view: MaxView = None,
    score: Score = "low",
    measure: Measure = "km",
    per: Per = "low-cloud",
) -> None:
    """Draw a density map, time series, the seasonal cycle, view-angle bias, or one track."""
    from cloudtracks.analysis import Selection, plots
    from cloudtracks.analysis.basis import Basis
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
        selection = Basis.of(selection)
    for name in (*kinds, *tracks):
        figure = (
            plots.PLOTS[name](selection) if name in kinds else plots.plot_track(selection, name, composites)
        )
        plots.save(figure, path := out if one_file else f"{out.rstrip('/')}/{name.strip()}.png")
        print(path)


def report(
    catalogue: Catalogue,
    out: Annotated[str, Option(metavar="FILE", help="The page to write.")] = "report.html",
    compare: Annotated[str, Option(metavar="DAY", help="The date to give the change at.")] = "2020-01-01",
    baseline_years: BaselineYears = None,
    region: Regions = None,
    platform: Platforms = None,
    start: Start = None,
    end: End = None,
    max_view: MaxView = None,
    score: Score = "low",
    measure: Measure = "km",
    per: Per = "low-cloud",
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


def export(
    catalogue: Catalogue,
    out: Annotated[
        str, Option(metavar="FILE|DIR", help="A .gpkg, .geojson or .csv, or a folder for labelme files.")
    ],
    format: Annotated[
        str | None, Option(metavar="gpkg|geojson|csv|labelme", help="Default: by the name in --out.")
    ] = None,
    table: Annotated[
        str, Option(metavar="tracks|segments", help="Whole lines, or their profiles.")
    ] = "tracks",
    composites: Composites = None,
    region: Regions = None,
    platform: Platforms = None,
    start: Start = None,
    end: End = None,
    max_view: MaxView = None,
    score: Score = "low",
) -> None:
    """Write tracks for a GIS or a spreadsheet, or with their pictures for correcting in labelme."""
    from cloudtracks.analysis import Selection
    from cloudtracks.analysis import export as api

    selection = Selection(
        catalogue, regions=region, platforms=platform, start=start, end=end, max_view=max_view, score=score
    )
    done = api.export(selection, out, format, table, composites)
    simulated = "SIMULATED " * selection.description.holds_simulated_data
    print(f"Wrote {done.count:,} {simulated}{'granules' if done.format == 'labelme' else table} to {out}")
    for path in done.kept:
        print(f"Kept {path}, which has been corrected.")


def clouds(
    catalogue: Catalogue,
    source: Annotated[
        Path | None, Option("--from", metavar="FOLDER", help="Read local MOD06 and MYD06 files.")
    ] = None,
    out: Annotated[str | None, Option(metavar="FILE", help="Write the effects as .csv or .parquet.")] = None,
    along_track: Annotated[
        bool, Option("--along-track", help="Give them by distance from the head.")
    ] = False,
    workers: Annotated[
        int | None, Option(metavar="N", min=1, help="Processes. Default: one per core.")
    ] = None,
    region: Regions = None,
    platform: Platforms = None,
    start: Start = None,
    end: End = None,
    max_view: MaxView = None,
    score: Score = "low",
) -> None:
    """Sample MOD06 cloud properties in and beside tracks, and give the effects with a null control.

    Only granules that hold tracks are fetched, once. Downloads need EARTHDATA_TOKEN.
    Exits with 1 if some could not be sampled.
    """
    from cloudtracks.analysis import Selection, effects, files, wording
    from cloudtracks.analysis.clouds import sample_clouds

    if out:
        files.result_format(out)
    selection = Selection(
        catalogue, regions=region, platforms=platform, start=start, end=end, max_view=max_view, score=score
    )
    done = sample_clouds(selection, source, workers)
    print(
        f"Granules: {done.sampled:,} sampled, {done.already_done:,} already done, {len(done.failed):,} failed"
    )
    for granule_id, reason in list(done.failed.items())[:_LISTED]:
        print(f"  {granule_id}: {reason}")
    if effects.has_clouds(selection):
        result = effects.cloud_effects(selection, along_track)
        if out:
            files.write_result(result, out)
        print(
            f"Wrote {len(result):,} rows to {out}" if out else f"\n{wording.effect_sheet(result, selection)}"
        )
    if done.failed:
        raise Exit(1)
