"""The commands that analyse a catalogue: `stats`, `plot`, `report`, `export` and `clouds`."""

from dataclasses import replace
from pathlib import Path, PurePath
from typing import Annotated, Any

from typer import Exit, Option

from cloudtracks.cli.options import Catalogue, Composites, selects
from cloudtracks.errors import CloudtracksError

BaselineYears = Annotated[
    int | None,
    Option(
        metavar="N", help="The years before the date to compare with. Default: 5, or back to the rule before."
    ),
]
Degrees = Annotated[
    int, Option(metavar="1|2|5", help="The side of a cell in the map of the change or of patterns.")
]
Pattern = Annotated[
    str | None, Option(metavar="NAME", help="Only this cloud pattern: fish, flower, gravel, sugar or none.")
]

_LISTED = 20


@selects()
def stats(
    catalogue: Catalogue,
    by: Annotated[
        list[str] | None,
        Option(
            metavar="KEY",
            help="region, month, year, season, platform, view or pattern; repeatable. Default: year. "
            "With --compare or --patterns, cell gives the map.",
        ),
    ] = None,
    compare: Annotated[
        str | None,
        Option(metavar="DAY", help="Give the change at this date, like 2020-01-01, in place of rates."),
    ] = None,
    eca: Annotated[
        bool, Option("--eca", help="Compare inside and outside the Pacific emission control area.")
    ] = False,
    patterns: Annotated[
        bool, Option("--patterns", help="Give the frequency of each cloud pattern, in place of rates.")
    ] = False,
    pattern: Pattern = None,
    baseline_years: BaselineYears = None,
    degrees: Degrees = 5,
    out: Annotated[
        str | None, Option(metavar="FILE", help="Write a .csv or a .parquet (GeoParquet).")
    ] = None,
    **options: Any,
) -> None:
    """Give rates of tracks per area observed, or their change at a date, with 95% intervals.

    Did tracks fall after the 2020 sulphur rule? cloudtracks stats CATALOGUE --compare 2020-01-01
    """
    from cloudtracks import analysis
    from cloudtracks.analysis import files, place_sheets, wording, zones
    from cloudtracks.analysis.basis import Basis
    from cloudtracks.analysis.cells import map_periods
    from cloudtracks.analysis.change import compare_periods
    from cloudtracks.analysis.mapped import mapped_ground
    from cloudtracks.analysis.periods import Periods

    if out:
        files.result_format(out)
    selection = analysis.Selection(catalogue, pattern=pattern, **options)
    keys = ",".join(by or ()).strip().lower()
    by_cell, by_pattern = "cell" in keys and not patterns, bool(pattern) or "pattern" in keys
    if (patterns or by_pattern) and (compare or eca):
        raise CloudtracksError("--compare and --eca know no patterns. Use --by year, which is like for like.")
    if patterns and (selection.level, selection.measure, selection.per) != (0, "km", "low-cloud"):
        raise CloudtracksError("--score, --measure and --per are about tracks, so --patterns takes none.")
    if (eca and by) or (by_cell and (not compare or keys != "cell")):
        raise CloudtracksError(
            "--eca takes no --by. --by cell needs --compare, and takes no other --by; or it needs --patterns."
        )
    if patterns:
        ground = mapped_ground(selection, quiet=True)
        result = analysis.pattern_frequency(ground, by or "year", degrees)
        sheets = [wording.frequency_sheet(result, ground)]
        if not by and not out and result["year"].nunique() > 1:
            overall = wording.frequency_sheet(analysis.pattern_frequency(ground, ()), ground)
            sheets.insert(0, replace(overall, notes=[], cautions=[]))
    elif eca:
        periods = zones.control_periods(selection, compare, baseline_years)
        result = zones.compare_zones(periods)
        sheets = place_sheets.control_area_sheets(result, periods)
    elif compare and by_cell:
        periods = Periods.around(selection, compare, baseline_years)
        result = map_periods(periods, degrees)
        sheets = [place_sheets.cell_sheet(result, periods)]
    elif compare:
        periods = Periods.around(selection, compare, baseline_years)
        result = compare_periods(periods, by or ())
        sheets = [wording.change_sheet(result, periods)]
    else:
        selection = mapped_ground(selection, quiet=True) if by_pattern else Basis(selection)
        result = analysis.rates(selection, by or "year")
        sheets = [wording.rate_sheet(result, selection)]
    if out:
        files.write_result(result, out)
        print(f"Wrote {len(result):,} rows to {out}", sheets[0].title, *sheets[0].cautions, sep="\n")
    else:
        print(*(str(sheet).rstrip() for sheet in sheets), sep="\n\n")


@selects()
def plot(
    catalogue: Catalogue,
    out: Annotated[
        str, Option(metavar="DIR|FILE", help="A folder or, for one plot, a .png, .pdf, .svg or .jpg.")
    ] = "plots",
    kind: Annotated[
        list[str] | None,
        Option(
            metavar="NAME",
            help="density, series, season, view, contrast, coverage, clouds, change, eca, recall, "
            "review, ships, patterns, pattern-season, pattern-years or pattern-rates; repeatable. "
            "Default: all into a folder, or density into a file.",
        ),
    ] = None,
    track: Annotated[
        list[str] | None, Option(metavar="ID", help="Draw this track over its composite; repeatable.")
    ] = None,
    format: Annotated[str, Option(metavar="png|pdf|svg|jpg", help="For the plots in a folder.")] = "png",
    compare: Annotated[
        str | None,
        Option(metavar="DAY", help="The date of the change. Default: 2020-01-01, or for eca its own rule's."),
    ] = None,
    baseline_years: BaselineYears = None,
    degrees: Degrees = 5,
    composites: Composites = None,
    **options: Any,
) -> None:
    """Draw maps of the density and the change, time series, checks for bias, or one track.

    Each picture's numbers are written beside it, in NAME.numbers.csv.
    """
    from cloudtracks.analysis import Selection, plots
    from cloudtracks.analysis.basis import Basis
    from cloudtracks.analysis.charts.kinds import KINDS, kinds_for
    from cloudtracks.analysis.periods import GLOBAL_SULPHUR_RULE
    from cloudtracks.analysis.plots.drawing import draw
    from cloudtracks.analysis.question import Question
    from cloudtracks.analysis.selection import choice, choices
    from cloudtracks.analysis.ships.results import ship_results
    from cloudtracks.analysis.ships.rows import check_ships, has_ships
    from cloudtracks.dates import period

    selection = Selection(catalogue, **options)
    kinds, tracks = list(choices("plot", kind, (*KINDS, "ships"))), track or []
    suffix, day = choice("format", format, plots.FORMATS), period(compare)[0] if compare else None
    one_file = PurePath(out).suffix[1:].isalpha()
    if one_file and (len(kinds) + len(tracks) > 1 or "ships" in kinds):
        raise CloudtracksError(f"{out} can hold one plot. Give a folder for several.")

    def write(name: str, figure: plots.Plot) -> None:
        plots.save(figure, path := out if one_file else f"{out.rstrip('/')}/{name.strip()}.{suffix}")
        print(path)

    if kinds or not tracks:
        basis = Basis.of(selection)
        question = Question(basis, day or GLOBAL_SULPHUR_RULE, baseline_years, degrees, control_day=day)
        kinds = kinds or (["density"] if one_file else [*kinds_for(question), *["ships"] * has_ships(basis)])
        for name in kinds:
            if name != "ships":
                write(name, draw(KINDS[name].build(question)))
                continue
            check_ships(basis)
            for name, chart in ship_results(basis).charts.items():
                write(name, draw(chart))
    for name in tracks:
        write(name, plots.plot_track(selection, name, composites))


@selects()
def report(
    catalogue: Catalogue,
    out: Annotated[str, Option(metavar="FILE", help="The page to write.")] = "report.html",
    compare: Annotated[str, Option(metavar="DAY", help="The date to give the change at.")] = "2020-01-01",
    baseline_years: BaselineYears = None,
    composites: Composites = None,
    **options: Any,
) -> None:
    """Write one self-contained HTML page: changes, plots, coverage, provenance and a map of the tracks."""
    from cloudtracks.analysis.report import write_report

    write_report(catalogue, out, compare, baseline_years, composites=composites, **options)
    print(out)


@selects(without=("measure", "per"))
def export(
    catalogue: Catalogue,
    out: Annotated[
        str, Option(metavar="FILE|DIR", help="A .parquet, .gpkg, .geojson or .csv, or a folder for labelme.")
    ],
    format: Annotated[
        str | None, Option(metavar="parquet|gpkg|geojson|csv|labelme", help="Default: by --out's name.")
    ] = None,
    table: Annotated[
        str, Option(metavar="tracks|segments", help="Whole lines, or their profiles.")
    ] = "tracks",
    pattern: Pattern = None,
    composites: Composites = None,
    **options: Any,
) -> None:
    """Write tracks for a GIS or a spreadsheet, or with their pictures for correcting in labelme."""
    from cloudtracks.analysis import Selection
    from cloudtracks.analysis import export as api

    selection = Selection(catalogue, pattern=pattern, **options)
    done = api.export(selection, out, format, table, composites)
    simulated = "SIMULATED " * selection.description.holds_simulated_data
    print(f"Wrote {done.count:,} {simulated}{'granules' if done.format == 'labelme' else table} to {out}")
    for path in done.kept:
        print(f"Kept {path}, which has been corrected.")


@selects(without=("measure", "per"))
def clouds(
    catalogue: Catalogue,
    source: Annotated[
        Path | None, Option("--from", metavar="FOLDER", help="Read local MOD06 and MYD06 files.")
    ] = None,
    out: Annotated[str | None, Option(metavar="FILE", help="Write the effects as .csv or .parquet.")] = None,
    along_track: Annotated[
        bool, Option("--along-track", help="Give them by distance from the head.")
    ] = False,
    by: Annotated[
        list[str] | None,
        Option(metavar="KEY", help="Split them by period, year, background or age; repeatable."),
    ] = None,
    compare: Annotated[str, Option(metavar="DAY", help="The date that parts the periods.")] = "2020-01-01",
    workers: Annotated[
        int | None, Option(metavar="N", min=1, help="Processes. Default: one per core.")
    ] = None,
    **options: Any,
) -> None:
    """Sample MOD06 cloud properties in and beside tracks, and give the effects with a null control.

    Only granules that hold tracks are fetched, once. Downloads need EARTHDATA_TOKEN.
    Exits with 1 if some could not be sampled.
    """
    from cloudtracks.analysis import Selection, effects, files, wording
    from cloudtracks.analysis.clouds import sample_clouds
    from cloudtracks.analysis.selection import choices
    from cloudtracks.dates import period

    if out:
        files.result_format(out)
    selection = Selection(catalogue, **options)
    # Before hours of downloads.
    choices("grouping", by, list(effects.SPLITS))
    period(compare)
    done = sample_clouds(selection, source, workers)
    print(
        f"Granules: {done.sampled:,} sampled, {done.already_done:,} already done, {len(done.failed):,} failed"
    )
    for granule_id, reason in list(done.failed.items())[:_LISTED]:
        print(f"  {granule_id}: {reason}")
    if effects.has_clouds(selection):
        result = effects.cloud_effects(selection, along_track, by or (), compare)
        if out:
            files.write_result(result, out)
        print(
            f"Wrote {len(result):,} rows to {out}" if out else f"\n{wording.effect_sheet(result, selection)}"
        )
    if done.failed:
        raise Exit(1)
