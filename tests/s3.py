"""A real S3 server on loopback: SeaweedFS, where its `weed` program is installed."""

import json
import shutil
import subprocess
import uuid
from contextlib import suppress

import pytest

from tests.processes import free_ports, running, until

KEY, SECRET = "cloudtracks-test", "not-a-real-secret"


def _client(url):
    from botocore.config import Config
    from botocore.session import Session

    config = Config(retries={"total_max_attempts": 1}, proxies={})
    keys = {"aws_access_key_id": KEY, "aws_secret_access_key": SECRET}
    return Session().create_client("s3", "us-west-2", endpoint_url=url, config=config, **keys)


@pytest.fixture(scope="session")
def s3_server(tmp_path_factory):
    """Its address. It has one bucket, `test`."""
    pytest.importorskip("s3fs", reason="needs the s3 extra")
    pytest.importorskip("upath", reason="needs the s3 extra")
    if not shutil.which("weed"):
        pytest.skip("needs SeaweedFS's weed program")
    folder = tmp_path_factory.mktemp("seaweedfs")
    user = {"name": "test", "credentials": [{"accessKey": KEY, "secretKey": SECRET}]}
    (folder / "s3.json").write_text(json.dumps({"identities": [user | {"actions": ["Admin"]}]}))
    names = [f"{part}.port{kind}" for part in ("s3", "master", "volume", "filer") for kind in ("", ".grpc")]
    ports = free_ports(len(names))
    command = ["weed", "server", f"-dir={folder}", "-ip=127.0.0.1", "-master.telemetry=false"]
    command += ["-s3", f"-s3.config={folder / 's3.json'}", "-s3.port.iceberg=0", "-master.peers=none"]
    command += ["-master.volumeSizeLimitMB=1000", "-volume.max=30"]
    command += [f"-{name}={port}" for name, port in zip(names, ports, strict=True)]
    url = f"http://127.0.0.1:{ports[0]}"
    client = _client(url)

    def ready():
        with suppress(Exception):
            client.create_bucket(Bucket="test")
        with suppress(Exception):
            return client.put_object(Bucket="test", Key="ready", Body=bytes(100_000))

    with running(*command, cwd=folder, stderr=subprocess.DEVNULL):
        until(ready)
        yield url


@pytest.fixture
def bucket(s3_server, monkeypatch, tmp_path):
    """An unused s3:// folder, with the environment pointing at its server and at no real account."""
    for name in ("AWS_PROFILE", "AWS_SESSION_TOKEN", "AWS_ENDPOINT_URL_S3"):
        monkeypatch.delenv(name, raising=False)
    settings = {"ENDPOINT_URL": s3_server, "ACCESS_KEY_ID": KEY, "SECRET_ACCESS_KEY": SECRET}
    settings |= {"DEFAULT_REGION": "us-west-2", "EC2_METADATA_DISABLED": "true"}
    settings |= dict.fromkeys(("CONFIG_FILE", "SHARED_CREDENTIALS_FILE"), str(tmp_path / "no-aws"))
    for name, value in settings.items():
        monkeypatch.setenv(f"AWS_{name}", value)
    return f"s3://test/{uuid.uuid4().hex[:8]}"
