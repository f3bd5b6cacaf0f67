from typing import Annotated

from typer import Option

from cloudtracks.cli import analysis_options as shared


def export(
    catalogue: shared.Catalogue,
    out: Annotated[
        str, Option(metavar="FILE|DIR", help="A .gpkg, .geojson or .csv, or a folder for labelme files.")
    ],
    format: Annotated[
        str | None, Option(metavar="gpkg|geojson|csv|labelme", help="Default: by the name in --out.")
    ] = None,
    table: Annotated[
        str, Option(metavar="tracks|segments", help="Whole lines, or their profiles.")
    ] = "tracks",
    composites: shared.Composites = None,
    region: shared.Regions = None,
    platform: shared.Platforms = None,
    start: shared.Start = None,
    end: shared.End = None,
    max_view: shared.MaxView = None,
    score: shared.Score = "low",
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
