"""A release's files, as other programs and people read them."""

import html
import json
import shutil
import subprocess
import sys

import duckdb
import geopandas
import h5py
import pandas
import pytest
import xarray
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt
from pyarrow import parquet

from cloudtracks import Bundle, CloudtracksError, analysis
from cloudtracks.catalogue import schemas
from cloudtracks.catalogue.description import Description, Model
from cloudtracks.catalogue.reader import KEPT
from cloudtracks.catalogue.writer import CatalogueWriter
from cloudtracks.release.credit import checked_credit, citation
from cloudtracks.release.privacy import WITHHELD, public_reason, public_value
from tests.catalogues import contents, variant
from tests.manual import examples
from tests.release.common import AUTHORS, TITLE, released_as

GRANULE = "MOD021KM.A2016178.2130.061.2018059014343.hdf"


@pytest.mark.slow
def test_other_tools_read_the_tables_as_they_do_the_catalogues(catalogue, release):
    for table, key in (("tracks", "track_id"), ("granules", "granule_id")):
        one, other = (
            geopandas.read_parquet(folder / table).drop(columns=["reason", "source"], errors="ignore")
            for folder in (catalogue, release)
        )
        pandas.testing.assert_frame_equal(*(t.sort_values(key, ignore_index=True) for t in (one, other)))
    assert len(geopandas.read_parquet(release / "tracks", bbox=(-140, 36, -120, 45))) == 1
    one, other = (
        duckdb.sql(f"select * from '{folder}/tracks/*.parquet' order by track_id").select("* exclude (time)")
        for folder in (catalogue, release)
    )
    assert one.types == other.types and one.fetchall() == other.fetchall()
    monthly = (
        "select 1e6 * sum(track_km_0) / sum(low_cloud_km2) from '{}/sums/*.parquet' where area = 'all' {}"
    )
    found = duckdb.sql(monthly.format(release, "group by month order by month")).fetchall()
    assert [rate for (rate,) in found] == pytest.approx(analysis.rates(catalogue, "month").rate.dropna())


def test_a_grids_labels_say_when_and_where(catalogue, release):
    theirs = xarray.open_zarr(catalogue / "exposure.zarr" / "aqua-2020-03", chunks=None)
    with xarray.open_dataset(release / "grids" / "grids-2020.nc") as grids:
        aqua = grids.set_xindex("platform_name").sel(platform_name="aqua", time="2020-03-09")
        wanted = theirs.track_km.sel(day="2020-03-09", lat=aqua.lat, lon=aqua.lon)
        assert aqua.track_km.variable.equals(wanted.variable) and aqua.track_km.sum() > 0
        assert (aqua.method, aqua.track_km.units) == (2, "km")
        assert grids.ocean_km2.sel(time="2020-03-10").isnull().all()


@pytest.mark.slow
def test_the_readmes_example_runs(catalogue, release, monkeypatch):
    monkeypatch.chdir(release)
    ((_, code),) = examples((release / "README.md").read_text("utf-8"))
    exec(code, names := {})
    wanted = analysis.density(catalogue, end=2019)
    assert float(names["seen"].track_km.sum()) == pytest.approx(float(wanted.track_km.sum()))
    assert len(names["tracks"]) == 5 and names["rate"].max() > 0


@pytest.mark.slow
def test_the_checksums_and_the_collection_list_every_file(release, run):
    pystac = pytest.importorskip("pystac")
    collection = pystac.Collection.from_file(release / "collection.json")
    validation = pytest.importorskip("pystac.validation")  # It holds the schemas.
    assert validation.validate_dict(json.loads((release / "collection.json").read_bytes()))
    names = {path.as_posix() for path in contents(release)}
    assert {asset.href[2:] for asset in collection.assets.values()} == names - {"collection.json"}
    assert run("verify", release) == (
        0,
        f"Checked {len(names) - 1} files against their checksums: they agree.\n",
    )
    if shutil.which("sha256sum"):
        subprocess.run(["sha256sum", "-c", "--strict", "--quiet", "SHA256SUMS"], cwd=release, check=True)


def test_the_geoparquet_is_valid(release):
    validator = pytest.importorskip("geoparquet_validator")
    paths = [*release.glob("tracks/*"), *release.glob("granules/*")]
    failed = {path.name: validator.failed(validator.check(str(path))) for path in paths}
    # Its one row has no footprint, and so there are no bounds to give.
    assert failed.pop("granules-undated.parquet") == ["/conf/distribution/geospatial-statistics"]
    assert list(failed.values()) == [[]] * 4


@pytest.mark.slow
@pytest.mark.parametrize(
    "words",
    ["compliance-checker -t cf:1.8 -c strict grids/grids-2020.nc", "cffconvert --validate"],
    ids=["cf", "cff"],
)
def test_the_larger_validators_pass_it(release, words):
    """Neither uses the network: the checker would only for a standard_name_vocabulary, and we give none."""
    if not shutil.which(words.split()[0]):
        pytest.skip(f"needs the program {words.split()[0]}")
    done = subprocess.run(words.split(), cwd=release, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def test_title_and_authors_stay_text_and_simulated_data_is_declared(release):
    cited = pytest.importorskip("yaml").safe_load((release / "CITATION.cff").read_bytes())
    stac = json.loads((release / "collection.json").read_bytes())
    with h5py.File(release / "grids" / "grids-2019.nc") as file:
        grids = dict(file.attrs)
    table = json.loads(parquet.read_metadata(release / "tracks/tracks-2019.parquet").metadata[b"cloudtracks"])
    for about, note in ((cited, "abstract"), (stac, "description"), (grids, "comment"), (table, "comment")):
        assert (about["title"], about["license"]) == (TITLE, "CC-BY-4.0") and "SIMULATED" in about[note]
    assert [one["name"] for one in cited["authors"]] == [one["name"] for one in stac["providers"]] == AUTHORS
    page = MarkdownIt().enable("table").render((release / "README.md").read_text("utf-8"))
    assert page.startswith(f"<h1>{html.escape(TITLE)}</h1>\n<blockquote>") and "SIMULATED" in page[:300]
    assert f"<td>{'; '.join(AUTHORS)}</td>" in page and "starter" not in page
    for schema in (schemas.TRACKS, schemas.GRANULES, schemas.SEGMENTS, schemas.SUMS):
        assert all(f"<td><code>{name}</code></td>" in page for name in schema.names)


@pytest.mark.slow
@given(st.lists(st.sampled_from("a1e.:#'\"\\-&*!%[{ \n\x00\x7f\x85\u2028\ufeff\uffff\udc80é🚢")).map("".join))
def test_any_text_is_cited_as_it_is_or_refused(text):
    try:
        credit = checked_credit(text, text, "CC0-1.0")
    except CloudtracksError as error:
        assert str(error).isprintable()
    else:
        cited = pytest.importorskip("yaml").safe_load(citation(credit, ""))
        assert cited["title"] == cited["authors"][0]["name"] == " ".join(text.split())


def test_it_names_no_folder_or_server(catalogue, release):
    ledger = pandas.read_parquet(release / "granules").query("status == 'failed'")
    assert sorted(ledger.reason) == ["MYD021KM.A2020070.2100.061.hdf was not downloaded.", WITHHELD]
    assert "scan.hdf" in ledger.source.tolist()
    for name, content in contents(release).items():
        for private in ("secret", str(catalogue.parent), ".partial", sys.prefix):
            assert private.encode() not in content, name


@pytest.mark.parametrize(
    ("reason", "public"),
    [
        ("Listed as night.", None),
        (f"{GRANULE} is truncated or damaged. Download it again.", None),
        (f"{GRANULE} is damaged inside (/a/b). Download it again.", f"{GRANULE} is damaged inside."),
        (f"{KEPT}{GRANULE} was not downloaded: proxy failed.", f"{KEPT}{GRANULE} was not downloaded."),
        (f"/data/me (old)/{GRANULE} cannot be read: Permission denied.", WITHHELD),
        (rf"C:\Users\me\{GRANULE} cannot be read: Access is denied.", WITHHELD),
        ("10.0.0.7 answered HTTP 500", WITHHELD),
        ("The token " + "k" * 40 + " was refused.", WITHHELD),
    ],
)
def test_a_reason_keeps_only_its_plain_words(reason, public):
    assert public_reason(reason) == (public or reason)


def test_a_models_notes_end_before_a_path_or_address():
    kept = ["timm/resnet18.a1_in1k", "rain and/or snow, 1 / 2", 3.5, None]
    assert public_value({"a": kept}) == {"a": kept}
    for place in (
        "/home/a b/c",
        "~/c",
        r"D:\a b",
        r"\\server\c",
        "s3://b/c",
        "https://me:key@host",
        "me@host",
    ):
        assert public_value([f"From {place}."]) == ["From (left out)"]


@pytest.mark.slow
def test_the_model_goes_with_it_and_can_be_used(catalogue, copy, tmp_path):
    bundle = variant(tmp_path / "model", "tracer-starter")
    notes = {
        "trained_on": "Pictures in /secret/labels",
        "training": {"check": {"reason": "It failed: secret"}},
    }
    bundle = Bundle.seal(bundle.folder, bundle.manifest.model_copy(update=notes), list(bundle.manifest.files))
    model = Model(id=bundle.model_id, **bundle.manifest.model_dump(include={*Model.model_fields}))
    about = Description.read(catalogue).model_copy(update={"model": model})
    about.write(folder := copy(catalogue))
    CatalogueWriter(folder, about, [], bundle)
    release = released_as(folder, tmp_path / "release")
    assert Bundle.open(release / "models" / bundle.model_id).model_id == bundle.model_id
    assert not [name for name, content in contents(release).items() if b"secret" in content]
    for name in ("README.md", "MODEL_CARD.md", "CITATION.cff", "collection.json", "grids/grids-2019.nc"):
        assert b"unvalidated" in (release / name).read_bytes()
    (folder / "models" / bundle.model_id / "model.onnx").write_bytes(b"other")
    with pytest.raises(CloudtracksError, match="copy of its model, is damaged"):
        released_as(folder, tmp_path / "again")
