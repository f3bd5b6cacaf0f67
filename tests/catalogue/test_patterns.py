"""Patterns in the tables, grids and sums, from painted scenes and drawn lines."""

import shutil
from datetime import UTC, datetime

import duckdb
import geopandas
import numpy as np
import pandas
import pytest
import shapely
import xarray

from cloudtracks import analysis
from cloudtracks.catalogue import sums
from cloudtracks.catalogue.daily import WORLD, open_daily
from cloudtracks.catalogue.reader import list_months, read_table
from cloudtracks.catalogue.schemas import AMOUNTS, KINDS, MAPPED, PATTERNS
from cloudtracks.catalogue.status import read_status
from cloudtracks.catalogue.verify import verify
from cloudtracks.catalogue.writer import CatalogueWriter
from cloudtracks.measure.exposure import find_stretches
from cloudtracks.patterns import granules, masks
from cloudtracks.patterns.north_up import CELL_KM
from cloudtracks.regions import DEFAULT_REGIONS, each_region, parse_region
from cloudtracks.scan.patterns import with_patterns
from cloudtracks.scan.plan import described
from tests.drawn import ABOUT, ROWS, line, record, scenes
from tests.grey_patterns import painted, seal

MONTH = "terra-2016-01"


def start(day):
    return datetime(2016, 1, day, 23, 30, tzinfo=UTC)


def sky(lon, lat):
    """Flower lies across 180°, with fish to its west and nothing to its east."""
    return np.select([lon % 360 < 177, lon % 360 < 184], ["Fish", "Flower"], "none")


def mapped(bundle, scene, *lines):
    return with_patterns(record(scene, *lines), scene, find_stretches(scene), bundle)


def writer(folder, bundle):
    return CatalogueWriter(folder, ABOUT.model_copy(update={"patterns": described(bundle)}), [], None, bundle)


@pytest.fixture(scope="module")
def bundle(tmp_path_factory):
    return seal(tmp_path_factory.mktemp("patterns") / "bundle")


@pytest.fixture(scope="module")
def pair():
    return [painted(scene, sky) for scene in scenes(2, start(5), lon=180, lat=15)]


@pytest.fixture(scope="module")
def catalogue(bundle, pair, tmp_path_factory):
    """Two mapped granules that share a track, and one on the 20th that was not mapped."""
    first, second = pair
    lon = first.swath.pixels[0][ROWS - 1] % 360
    fish, edge, flower, bare = (abs(lon - east).argmin() for east in (175, 177, 180, 186))
    step = np.sign(flower - fish)
    lines = [line((x, 20), (x, 120)) for x in (fish, bare)]
    # Its first piece lies in fish, and its longer second one mostly in flower.
    before = line((edge - 50 * step, ROWS - 50), (edge - 10 * step, ROWS - 1))
    after = line((edge - 10 * step, 0), (edge + 140 * step, 185))
    (later,) = scenes(1, start(20), lon=180, lat=15)
    held = writer(folder := tmp_path_factory.mktemp("mapped"), bundle)
    held.put(mapped(bundle, first, *lines, before), mapped(bundle, second, after), record(later, lines[0]))
    held.publish()
    return folder


def test_the_catalogue_names_patterns_as_the_models_do():
    assert (*masks.PATTERNS, "none") == KINDS and KINDS[granules.NO_PATTERN] == "none"


def test_polygons_and_areas_across_180(catalogue, bundle, pair):
    rows = geopandas.read_parquet(catalogue / "patterns")
    assert rows.pattern.tolist() == [*masks.PATTERNS] * 2 and set(rows.model_id) == {bundle.model_id}
    fish, flower, _, sugar = rows[:4].itertuples()
    assert flower.geometry.is_valid and sugar.geometry is None
    spans = sorted(part.bounds[::2] for part in shapely.get_parts(flower.geometry))
    assert np.allclose(spans, [(-180, -176), (177, 180)], atol=0.3)

    lon, _, _, km2 = pair[0].swath.blocks()
    shares = [km2[sky(lon, None) == name].sum() / km2.sum() for name in ("Fish", "Flower")]
    assert [fish.area_fraction, flower.area_fraction] == pytest.approx(shares, abs=0.04)
    assert fish.labelled_share == pytest.approx(km2[lon > 0].sum() / km2.sum(), abs=0.01)
    assert fish.labelled_season_share == fish.labelled_share


def test_areas_follow_the_calibration_and_not_the_mask(tmp_path):
    (scene,) = scenes(1, datetime(2016, 6, 5, 23, 30, tzinfo=UTC), lon=170, lat=15)
    # Log-odds stop at 12, which this makes a half.
    halving = seal(tmp_path / "bundle", areas=(1.0, 12.0))
    fish = mapped(halving, painted(scene, lambda lon, lat: np.full(lon.shape, "Fish"))).patterns[0]
    assert 0.35 < fish["area_fraction"] <= 0.5
    assert shapely.from_wkb(fish["geometry"]).area * 111**2 > 0.9 * fish["observed_km2"]
    assert fish["labelled_share"] > 0.9 and fish["labelled_season_share"] == 0


def test_a_track_takes_the_pattern_of_most_of_its_length(catalogue):
    tracks = geopandas.read_parquet(catalogue / "tracks").sort_values("track_id")
    assert sorted(tracks.pattern[:2]) == ["Fish", "none"] and pandas.isna(tracks.pattern.iloc[3])
    joined = tracks.iloc[2]
    assert (len(joined.piece_ids.split()), joined.pattern) == (2, "Flower")
    segments = pandas.read_parquet(catalogue / "segments").query("track_id == @joined.track_id")
    assert segments.groupby("granule_id").pattern.agg(lambda own: own.mode()[0]).tolist() == [
        "Fish",
        "Flower",
    ]


def test_the_grids_have_their_own_exposure(catalogue):
    grids = xarray.open_zarr(catalogue / "exposure.zarr" / MONTH, chunks=None)
    grids = grids.sel(lat=slice(5, 25), day=["2016-01-05", "2016-01-20"])[["ocean_km2", *MAPPED.names]].load()
    both, unmapped = grids.isel(day=0), grids.isel(day=1)
    np.testing.assert_allclose(both.mapped_km2, both.ocean_km2, rtol=1e-4)
    assert unmapped.ocean_km2.sum() > 0 and all(unmapped[name].isnull().all() for name in MAPPED.names)
    total = both.sel(lat=slice(14, 16)).sum(["view_class", "lat"])
    frequency = (total.flower_km2 / total.mapped_km2).sel(lon=[175.5, 179.5, -179.5, -174.5])
    # The black beyond each end of a granule costs this network half a cell.
    most = 1 - CELL_KM / ROWS
    assert frequency.values == pytest.approx([0, most, most, 0], abs=0.02)
    with open_daily(list_months(catalogue, "sums")[0]) as daily:
        assert daily.mapped
        fish = np.nansum(daily.read("fish_km2", (), slice(4, 5), WORLD))
    assert fish == pytest.approx(read_table(catalogue, "patterns")["area_km2"].to_numpy()[::4].sum(), 1e-5)


def test_the_five_kinds_add_up_to_the_mapped_granules(catalogue):
    def read(table, names, area=sums.ALL, shares=None, **kind):
        rows = sums.read_sums(catalogue / table / f"{MONTH}.parquet", area, shares, names, **kind)
        return np.array([rows[name][rows["week"] == 0].sum() for name in names])

    kinds = np.array([read("pattern_sums", AMOUNTS.names, kinds=[kind]) for kind in KINDS])
    assert kinds.sum(axis=0) == pytest.approx(read("sums", AMOUNTS.names), rel=1e-5)
    lengths = pandas.read_parquet(catalogue / "segments").groupby("pattern").length_km.sum()
    wanted = lengths.reindex(KINDS, fill_value=0).tolist()
    assert kinds[:, AMOUNTS.names.index("ocean_track_km_0")] == pytest.approx(wanted, rel=1e-5)

    rows = geopandas.read_parquet(catalogue / "patterns")
    areas = rows.groupby("pattern").area_km2.sum()
    assert read("pattern_sums", MAPPED.names) == pytest.approx([rows.observed_km2[::4].sum(), *areas], 1e-5)
    labelled = parse_region("trades-west-pacific")
    for area, shares in ((labelled.name, None), ((), sums.cell_shares(labelled.geometry))):
        (km2,) = read("pattern_sums", ["mapped_km2"], area, shares)
        assert km2 == pytest.approx((rows.observed_km2 * rows.labelled_share)[::4].sum(), rel=1e-5)
    weeks = duckdb.sql(f"select distinct week from '{catalogue}/pattern_sums/*.parquet' where area = 'all'")
    assert weeks.fetchall() == [(0,)]


def test_a_polar_granule_is_done_but_leaves_the_table_empty(bundle, tmp_path, caplog):
    (scene,) = scenes(1, datetime(2016, 6, 5, 12, tzinfo=UTC), lon=0, lat=81)
    scene.flags[scene.swath.pixels[1] < 71] = 0
    polar = mapped(bundle, scene, line((700, 20), (700, 120)))
    assert polar.granule["mapped_km2"] == 0 and not polar.patterns and "pattern" not in polar.tracks[0]
    held = writer(tmp_path, bundle)
    held.put(polar)
    held.publish()
    assert read_status(tmp_path).unmapped is None
    assert analysis.pattern_frequency(tmp_path, ()).frequency_pct.isna().all()
    assert "Left out: 1 of these 1 granules, with no ocean that can be mapped" in caplog.text
    assert list(geopandas.read_parquet(tmp_path / "patterns").columns) == PATTERNS.names[:-1]
    assert duckdb.sql(f"select count(*) from '{tmp_path}/patterns/*.parquet'").fetchall() == [(0,)]


@pytest.mark.slow
def test_verify_finds_what_is_lost_and_repairs_it(catalogue, bundle, tmp_path):
    copy = shutil.copytree(catalogue, tmp_path / "copy")
    assert "1 of 3 scanned granules have no patterns" in str(read_status(copy))
    lost = [
        "patterns/empty.parquet",
        f"pattern_sums/{MONTH}.parquet",
        f"exposure.zarr/{MONTH}/fish_km2/c/0/0/0/0",
    ]
    for name in lost:
        (copy / name).unlink()
    geopandas.read_parquet(edited := copy / "patterns" / f"{MONTH}.parquet")[1:].to_parquet(edited)
    named = {problem.split()[0] for problem in verify(copy).problems}
    assert named == {*lost, f"patterns/{MONTH}.parquet"}
    assert not verify(copy, repair=True).problems and len(list(copy.glob("lost/*/patterns.parquet"))) == 1
    assert read_table(copy, "patterns").equals(read_table(catalogue, "patterns"))

    (copy / "models" / bundle.model_id / "model.onnx").unlink()
    (copy / "patterns" / "copy.parquet").touch()
    status = read_status(copy)
    assert "with --patterns naming" in status.model_copy and status.strays == ["patterns/copy.parquet"]


def test_the_labelled_regions_have_names_but_are_no_default():
    assert parse_region("Trades Atlantic").boxes == ((-61, 10, -40, 24),)
    assert each_region("trades-east-pacific, ne-pacific") == ["trades-east-pacific", "ne-pacific"]
    assert not any(name.startswith("trades") for name in DEFAULT_REGIONS)
