from types import SimpleNamespace

from cloudtracks.detect.bundle import STARTER, Bundle
from cloudtracks.scan.request import open_bundle
from cloudtracks.storage import locate


def test_the_best_bundle_is_published_to_a_bucket(prefect_server, bucket, tmp_path, monkeypatch):
    from flows import train_benchmark as module

    report = SimpleNamespace(data="", tables="", best=STARTER)
    monkeypatch.setattr(module, "run_benchmark", lambda *arguments: report)
    module.train_benchmark(tmp_path, "quick", publish=f"{bucket}/best")
    with open_bundle(locate(f"{bucket}/best")) as bundle:
        assert bundle.model_id == Bundle.open().model_id
