import inspect

import pytest

import cloudtracks
from tests import lanes
from tests.drawn import publish


@pytest.mark.slow
def test_the_flow_matches_ships(prefect_server, tmp_path):
    pytest.importorskip("h5netcdf")
    from flows.ships import match_ships

    ours, theirs = (inspect.signature(own).parameters for own in (match_ships.fn, cloudtracks.match_ships))
    assert list(ours) == list(theirs)
    day = lanes.traffic()
    lanes.winds(day).to_netcdf(tmp_path / "winds.nc")
    lanes.reports(day).to_parquet(tmp_path / "ais.parquet")
    catalogue = publish(tmp_path / "catalogue", lanes.sighting(day, 0)[1])
    assert match_ships(catalogue, str(tmp_path / "*.nc"), [tmp_path / "ais.parquet"], start=2016).matched == 3
