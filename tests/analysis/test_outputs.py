import json

import geopandas
import numpy as np
import pandas
import pytest
import shapely

from cloudtracks import analysis
from cloudtracks.analysis import plots
from cloudtracks.analysis.charts.kinds import KINDS, PATTERN_CHARTS
from cloudtracks.analysis.export import export
from cloudtracks.catalogue.status import read_status
from cloudtracks.catalogue.verify import verify
from cloudtracks.detect.labelme import read_labelme
from cloudtracks.errors import CloudtracksError
from cloudtracks.images import read_image
from tests.granules import table

JOINED = "MOD021KM.A2016182.2355.002"


@pytest.mark.parametrize("name", ["a.gpkg", "a.GeoJSON", "a.csv"])
def test_an_export_holds_the_tracks(small, run, tmp_path, name):
    assert run("export", small, "--out", tmp_path / name) == (
        0,
        f"Wrote 4 SIMULATED tracks to {tmp_path / name}\n",
    )
    if name == "a.csv":
        found = pandas.read_csv(tmp_path / name, parse_dates=["time"])
        found["geometry"] = shapely.from_wkt(found.geometry)
    else:
        found = geopandas.read_file(tmp_path / name)
        assert found.crs == 4326
    found, truth = (frame.set_index("track_id").sort_index() for frame in (found, table(small, "tracks")))
    assert (found.time == truth.time).all() and found.width_km.isna().all()
    assert found.length_km.tolist() == pytest.approx(truth.length_km.tolist())
    assert shapely.hausdorff_distance(found.geometry.to_numpy(), truth.geometry.to_numpy()).max() < 1e-4
    assert export(small, tmp_path / name, table="segments").count == len(analysis.read_segments(small))
    if name == "a.gpkg":
        assert len(geopandas.read_file(tmp_path / name, layer="tracks")) == 4
        assert geopandas.read_file(tmp_path / name, layer="segments").simulated.all()
    assert export(small, tmp_path / name, regions="australia").count == 0
    assert name == "a.csv" or geopandas.read_file(tmp_path / name, layer="tracks").empty
    assert sorted(path.name for path in tmp_path.iterdir()) == [f".{name}.sha256", name]


def test_labelme_files_hold_each_granules_pieces_and_corrections_are_kept(small, run, tmp_path):
    assert export(small, tmp_path, "labelme", score="high").count == 2
    first, second = sorted(tmp_path.glob("*.json"))
    labels = read_labelme(second)
    assert len(labels.shapes) == 3 and labels.simulated and all(shape.by_model for shape in labels.shapes)
    assert labels.shapes[0].points.tolist() == [[400, 1], [400, 100]]
    assert read_image(tmp_path / labels.image_path).shape[:2] == labels.size
    first.write_text(json.dumps(json.loads(first.read_text()) | {"shapes": []}))
    assert f"Kept {first}" in run("export", small, "--out", tmp_path)[1]
    assert not read_labelme(first).shapes


@pytest.mark.slow
def test_the_map_is_centred_on_the_data_and_the_series_has_its_gap(small):
    picture = plots.plot_density(small).axes[0]
    assert 155 < picture.get_xlim()[0] < 180 < picture.get_xlim()[1] < 205
    series = plots.plot_series(small, start=2014, end=2020).axes[0]
    assert [text.get_text() for text in series.texts] == ["all ECAs 0.1%", "global 0.5%"]
    assert np.flatnonzero(np.isfinite(series.lines[0].get_ydata())).tolist() == [27, 29, 30]


@pytest.mark.slow
def test_a_track_across_a_seam_is_drawn_over_both_composites(small, run, tmp_path):
    figure = plots.plot_track(small, "mod021km.a2016183.0000.001")
    assert JOINED in figure.get_suptitle() and figure.axes[0].get_ylim() == pytest.approx((400, 40), abs=1)
    assert run("plot", small, "--track", JOINED, "--out", tmp_path / "a.png")[0] == 0
    assert read_image(tmp_path / "a.png").std() > 10
    with pytest.raises(CloudtracksError, match="has no track"):
        plots.plot_track(small, JOINED[:-1])


@pytest.mark.slow
@pytest.mark.parametrize("regions", [[], ["--region", "australia", "--region", "ne-pacific"]])
def test_every_plot_is_drawn(small, run, tmp_path, regions):
    assert run("plot", small, "--out", tmp_path, *regions)[0] == 0
    lacking = {"clouds", "change", "recall", "review", *PATTERN_CHARTS}
    assert {path.stem for path in tmp_path.glob("*.png")} == set(KINDS) - lacking
    assert all(read_image(path).std() > 5 for path in tmp_path.glob("*.png"))


def test_results_show_themselves_in_a_notebook(small, run):
    chosen = analysis.Selection(small, regions="ne-pacific", platforms="terra", start=2016, max_view=55)
    assert repr(chosen) == (
        f"Selection({str(small)!r}, regions=['ne-pacific'], platforms=['terra'], start='2016-01-01', "
        "max_view=55, score='low', measure='km', per='low-cloud')"
    )
    assert f"{read_status(small)!r}\n" == run("status", small)[1] and "2016-06" in repr(read_status(small))
    assert repr(verify(small)).endswith("4 granules, 4 tracks and 2 composites: they agree.")
    assert "rate_high" in analysis.rates(small)._repr_html_()
    assert plots.plot_contrast(small)._repr_png_().startswith(b"\x89PNG")
