import pytest

from cloudtracks.scan import ScanSettings, scan


@pytest.mark.slow
@pytest.mark.long
def test_the_flow_plants_once_and_leaves_its_table(prefect_server, one_track, tmp_path, monkeypatch):
    from prefect.artifacts import Artifact

    from flows.completeness import completeness

    monkeypatch.setattr("cloudtracks.analysis.completeness.sample.MOST_ROUNDS", 2)
    scan(ScanSettings(source=one_track.granule().write(tmp_path), out=tmp_path / "out", workers=1))
    assert completeness(tmp_path / "out", workers=1).sampled == 1
    assert "Recall of planted tracks" in Artifact.get("completeness").data
