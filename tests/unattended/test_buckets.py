"""The catalogue, the composites and the model at s3:// addresses, on a real S3 server."""

import geopandas
import pytest
import xarray

from cloudtracks.catalogue.reader import read_exposure, read_table
from cloudtracks.catalogue.status import read_status
from cloudtracks.detect.bundle import STARTER
from cloudtracks.errors import CloudtracksError
from cloudtracks.scan import ScanSettings, scan
from cloudtracks.storage import files
from tests.granules import name_at
from tests.journey import ARGUMENTS
from tests.processes import CLOUDTRACKS, cloudtracks, running, until

pytestmark = pytest.mark.slow


@pytest.mark.long
def test_everything_in_a_bucket_with_two_scans_at_once(archive, bucket, run, journey, tmp_path):
    out, model = f"{bucket}/catalogue", f"{bucket}/model"
    files.write_files(files.locate(model), {path.name: path.read_bytes() for path in STARTER.iterdir()})
    with running(
        *CLOUDTRACKS, "scan", *ARGUMENTS, "--out", out, "--model", model, "--workers", 1, cwd=tmp_path
    ) as other:
        until(files.locate(f"{out}/catalogue.json").exists)
        run(out=out, model=model)
        assert other.wait() == 0
    journey.assert_clean(out)
    assert not list(tmp_path.iterdir())

    clean = geopandas.read_parquet(journey.clean / "tracks")
    assert geopandas.read_parquet(f"{out}/tracks").equals(clean)
    assert xarray.open_zarr(f"{out}/composites.zarr/{name_at().granule_id}", chunks=None).composite.std() > 10
    assert read_status(out).n_tracks == len(clean) and len(read_exposure(out, name_at().granule_id))
    assert run(out=out).already_done == 6

    scan(ScanSettings(source=out, out=tmp_path / "again", workers=1))
    assert read_table(tmp_path / "again", "tracks")["geometry"] == read_table(out, "tracks")["geometry"]


def test_mistakes_get_one_line(archive, bucket, run):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("AWS_SECRET_ACCESS_KEY", "wrong")
        result = cloudtracks("status", bucket)
    assert result.returncode == 2 and "AWS_ settings" in result.stderr and result.stderr.count("\n") == 1
    with pytest.raises(CloudtracksError, match=f"{bucket} is not a model bundle"):
        run(model=bucket)
    with pytest.raises(CloudtracksError, match="L1B files must be in a folder"):
        run(source=bucket)
    with pytest.raises(CloudtracksError, match=f"{bucket} is not a catalogue"):
        read_status(bucket)
