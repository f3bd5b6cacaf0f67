"""Winds and AIS as users hold them."""

import gzip
import zipfile
from contextlib import ExitStack, closing

import numpy as np
import pandas
import pytest
import xarray

from cloudtracks.errors import CloudtracksError
from cloudtracks.ships.courses import split_courses
from cloudtracks.ships.ground import apart_km, in_space

pytest.importorskip("dask")
pytest.importorskip("h5netcdf")

from cloudtracks.ships.ais import AisStore
from cloudtracks.ships.wind_files import WindFiles

NOON = pandas.Timestamp("2016-06-02T12:00Z").timestamp()
WORLD = (-180, -90, 180, 90)
CLEAN = "MMSI,BaseDateTime,LAT,LON,VesselType\n211000001,2016-06-02T12:00:00,30.5,-140.25,80\n"
DANISH = "02/06/2016 12:00:00,Class A,211000001,30.5,-140.25,Under way,,,,,,,,Tanker,,,,GPS,,,,AIS\n"
DANISH_HEADER = (
    "# Timestamp,Type of mobile,MMSI,Latitude,Longitude,Navigational status,ROT,SOG,COG,Heading,IMO,Callsign,"
    "Name,Ship type,Cargo type,Width,Length,Type of position fixing device,Draught,Destination,ETA,Source\n"
)
LAYOUTS = {
    "danish": DANISH_HEADER + DANISH,
    "danish, bare": DANISH.replace(",", ";").replace(".", ","),
    "marinecadastre, new": "mmsi,base_date_time,longitude,latitude,vessel_type\n"
    "211000001,2016-06-02 12:00:00,-140.25,30.5,80",
    "fishing watch": f"mmsi,timestamp,lat,lon,vessel_class\n211000001.0,{NOON},30.5,219.75,tanker\n",
    "fishing watch, hourly": "Lat,Lon,Time Range,Vessel Type,MMSI\n"
    "30.5,-140.25,2016-06-02 11:30,TANKER,211000001\n",
    "titled, in a zone": "Export\r\n\r\n" + CLEAN.replace("12:00:00", "14:00:00+02:00").replace(",", "\t"),
    "with faults": CLEAN + CLEAN.split()[1] + "\n211000001,2016-06-02T13:00:00,91,181,80\n,,,,\n",
}


def read(path, named=None, time_format=None, days=1):
    with closing(AisStore([path], named or {}, time_format, path.parent / "scratch")) as store:
        return store.reports(WORLD, NOON - days * 86400, NOON + days * 86400)


def is_the_tanker(reports):
    (row,) = reports.itertuples()
    return (row.mmsi, row.seconds, row.lon % 360, row.lat, row.type) == (211000001, NOON, 219.75, 30.5, 80)


@pytest.mark.slow
@pytest.mark.parametrize("layout", LAYOUTS)
def test_each_layout_gives_the_same_report(layout, tmp_path):
    (path := tmp_path / "o'brien [1].csv").write_text(LAYOUTS[layout], newline="")
    assert is_the_tanker(read(path))


@pytest.mark.slow
def test_packed_files_and_named_columns(tmp_path):
    (tmp_path / "a.csv.gz").write_bytes(gzip.compress(CLEAN.encode()))
    (tmp_path / "a.csv").write_text(CLEAN.replace("MMSI", "Ship No").replace("2016-06-02T", "6/2/2016 "))
    frame = pandas.read_csv(tmp_path / "a.csv.gz", parse_dates=["BaseDateTime"])
    frame.to_parquet(tmp_path / "a.parquet")
    for name in ("a.csv.gz", "a.parquet"):
        with zipfile.ZipFile(tmp_path / f"{name}.zip", "w") as archive:
            archive.write(tmp_path / name, name)
        assert is_the_tanker(read(tmp_path / name)) and is_the_tanker(read(tmp_path / f"{name}.zip"))
    assert is_the_tanker(read(tmp_path / "a.csv", {"mmsi": "ship no"}, "%m/%d/%Y %H:%M:%S"))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (CLEAN.replace("MMSI", "id"), "--ais-column mmsi=NAME"),
        (CLEAN.replace("2016-06-02T", "02/06/2016 "), "02/06/2016.*--ais-time-format"),
        (CLEAN.replace("T12:00:00", ""), "Times need the hour"),
        (CLEAN.replace("211000001", "2.11E+08"), "2.11E"),
        (CLEAN.replace("LAT,LON", "LON,LAT"), "swapped"),
        ("", "is empty"),
    ],
)
def test_a_file_that_could_be_misread_is_refused(text, cause, tmp_path):
    (path := tmp_path / "bad.csv").write_text(text)
    with pytest.raises(CloudtracksError, match=f"bad.csv.*{cause}"):
        read(path)


def test_jumps_are_dropped_and_a_shared_number_is_two_ships():
    seconds = 600.0 * np.arange(40)
    places = 179.5 + seconds / 14400 + 1j * np.where(np.arange(40) % 2, 30, 36)
    places[[0, 11]] += 2
    courses = split_courses(np.ones(40, int), seconds, in_space(places))
    assert sorted(own.tolist() for own in courses) == [
        [*range(1, 11, 2), *range(13, 40, 2)],
        [*range(2, 40, 2)],
    ]


@pytest.mark.slow
def test_the_real_files_are_read(real_data, tmp_path):
    for name, rows, ships in (
        ("us-west-coast-2020-06-30", 34_000, 229),
        ("marinecadastre-first-rows", 2500, 2000),
    ):
        (path := tmp_path / f"{name}.csv").symlink_to(real_data / "ships-and-winds" / f"ais-{name}.csv")
        whole, reports = pandas.read_csv(path), read(path, days=2500)
        assert len(whole) > rows and reports.mmsi.nunique() == whole.MMSI.nunique() >= ships
    era5 = real_data / "ships-and-winds" / "era5-10m-wind.nc"
    with xarray.open_dataset(era5) as dataset:
        point = dataset.isel(valid_time=[2, 3], latitude=4, longitude=8).mean("valid_time")
        seconds = dataset.valid_time.values[2:4].astype("datetime64[s]").astype(float).mean()
    assert wind_at([era5], 88 + 27j, seconds) == pytest.approx(complex(point.u10, point.v10), abs=1e-4)


def global_winds(lon):
    """The east wind is the degrees east of 170°E, and the north wind the hours past noon."""
    hours, lat = np.arange(-3, 4), np.arange(40, 19, -5.0)
    times = np.datetime64("2016-06-02T12", "s") + hours * np.timedelta64(3600, "s")
    ones, axes = np.ones((len(hours), len(lat), len(lon))), {"time": times, "latitude": lat, "longitude": lon}
    east, north = ones * ((lon + 10) % 360 - 180), ones * hours[:, None, None]
    return xarray.Dataset({"u10": (tuple(axes), east), "v10": (tuple(axes), north)}, axes)


def wind_at(paths, place, seconds, level=None):
    with ExitStack() as stack:
        box = (place.real - 9, place.imag - 9, place.real + 9, place.imag + 9)
        winds = WindFiles(paths, level, stack).around(box, seconds - 3600, seconds + 3600)
        return winds.at(np.array([place]), np.array([seconds]))[0]


@pytest.mark.slow
def test_every_layout_of_the_winds_agrees_across_180(tmp_path):
    east, centred = global_winds(np.arange(0, 360, 2.0)), global_winds(np.arange(-180, 180, 2.0))
    levels = xarray.concat([0 * east, east, 0 * east], pandas.Index([1000, 950, 500], name="pressure_level"))
    layouts = {
        "era5": [east],
        "merra": [centred.rename(u10="U10M", v10="V10M", latitude="lat", longitude="lon").sortby("lat")],
        "levels": [levels.rename(u10="u", v10="v", time="valid_time")],
        "by-time": [centred.isel(time=slice(4)), centred.isel(time=slice(4, None))],
        "by-component": [centred[["u10"]], centred[["v10"]]],
        "expver": [xarray.concat([east * np.nan, east], "expver")],
    }
    for name, parts in layouts.items():
        paths = [tmp_path / f"{name}{index}.nc" for index in range(len(parts))]
        for part, path in zip(parts, paths, strict=True):
            part.to_netcdf(path, engine="scipy" if name == "expver" else "h5netcdf")
        assert wind_at(paths, 179.5 + 31j, NOON + 1800) == pytest.approx(9.5 + 0.5j), name
    centred.to_zarr(tmp_path / "a.zarr", consolidated=False)
    assert wind_at([tmp_path / "a.zarr"], -179.5 + 31j, NOON) == pytest.approx(10.5)
    assert wind_at([tmp_path / "levels0.nc"], 179.5 + 31j, NOON, level=1000) == 0
    assert np.isnan([wind_at(paths, 179 + 45j, NOON), wind_at(paths, 179 + 30j, NOON + 4 * 3600)]).all()

    east.u10.attrs["units"] = "knots"
    east.to_netcdf(tmp_path / "knots.nc")
    (tmp_path / "cut.nc").write_bytes((tmp_path / "era50.nc").read_bytes()[:5000])
    for names, cause in (
        (["knots"], "in knots"),
        (["cut"], "cut.nc cannot be read"),
        (["by-component0"], "one component"),
        (["era50", "levels0"], "10 m, but .* 950 hPa"),
    ):
        with pytest.raises(CloudtracksError, match=cause):
            wind_at([tmp_path / f"{name}.nc" for name in names], 179 + 30j, NOON)


def test_a_steady_wind_carries_air_its_speed_times_the_time(tmp_path):
    steady = global_winds(np.arange(-180, 180, 5.0)) * 0 + 10
    steady.to_netcdf(tmp_path / "a.nc")
    with ExitStack() as stack:
        winds = WindFiles([tmp_path / "a.nc"], None, stack).around((170, 20, 190, 40), NOON - 9000, NOON)
    start = np.array([179.8 + 30j])
    end = winds.carry(start, np.array([NOON - 8000]), NOON)
    assert apart_km(start, end) == pytest.approx(80 * np.sqrt(2), rel=1e-3) and end.real > 180
