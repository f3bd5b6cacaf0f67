from types import SimpleNamespace

import pytest

from cloudtracks.detect.bundle import STARTER, Bundle
from cloudtracks.errors import CloudtracksError
from cloudtracks.scan.model import open_bundle
from cloudtracks.storage.files import locate


def test_the_best_bundle_is_published_to_a_bucket(prefect_server, bucket, tmp_path, monkeypatch):
    from flows import train_benchmark as module

    report = SimpleNamespace(data="", tables="", best=STARTER)
    monkeypatch.setattr(module, "run_benchmark", lambda *arguments: report)
    module.train_benchmark(tmp_path, "quick", publish=f"{bucket}/best")
    with open_bundle(locate(f"{bucket}/best")) as bundle:
        assert bundle.model_id == Bundle.open().model_id


@pytest.mark.long
def test_publishing_leaves_a_users_file(prefect_server, tmp_path):
    from flows.train_benchmark import train_benchmark

    (own := tmp_path / "model.onnx").write_text("mine")
    with pytest.raises(CloudtracksError, match=r"model\.onnx would be lost"):
        train_benchmark(tmp_path / "out", "quick", publish=str(tmp_path))
    assert own.read_text() == "mine" and not (tmp_path / "out").exists()
