"""The container and cluster examples, as far as they go with no Docker engine, Kubernetes or SLURM."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
import tomllib
from pathlib import Path

import pytest
import requests

from tests.journey import ARGUMENTS
from tests.processes import free_ports, running, until

CHECKOUT = Path(__file__).parents[2]
DEPLOY = CHECKOUT / "deploy"
REQUIRED = {"POSTGRES_PASSWORD": "p@ss/word:1", "PREFECT_PASSWORD": "another", "CLOUDTRACKS_MODEL": "starter"}


def program(name):
    return shutil.which(name) or pytest.skip(f"needs {name}")


def compose(tmp_path, variables):
    command = [
        program("docker-compose"),
        "-f",
        DEPLOY / "compose.yaml",
        "--profile",
        "gpu",
        "config",
        "--format=json",
    ]
    nowhere = {"HOME": str(tmp_path), "DOCKER_HOST": f"unix://{tmp_path}/no-engine"}
    return subprocess.run(command, env=variables | nowhere, capture_output=True, text=True)


def test_the_image_installs_what_exists_and_does_not_run_as_root():
    text = (DEPLOY / "Dockerfile").read_text()
    extras = tomllib.loads((CHECKOUT / "pyproject.toml").read_text())["project"]["optional-dependencies"]
    assert {
        name for names in re.findall(r'"\.\[(.+?)\]"', text) for name in names.split(",")
    } <= extras.keys()
    let_in = re.findall(r"^!(.+)", (CHECKOUT / ".dockerignore").read_text(), re.MULTILINE)
    copied = [path for line in re.findall(r"^COPY (.+) \S+$", text, re.MULTILINE) for path in line.split()]
    assert sorted(copied) == sorted(let_in) and all((CHECKOUT / path).exists() for path in copied)
    base, *stages = text.split("\nFROM base AS ")
    assert re.search("apt-get install .*libexpat1", base)
    assert len(stages) == 2 and all("\nUSER 1000:1000\n" in stage for stage in stages)


def test_compose_needs_passwords_and_listens_on_loopback(tmp_path):
    assert not compose(tmp_path, REQUIRED | {"CLOUDTRACKS_MODEL": ""}).returncode  # stack.py judges that.
    for name in ("POSTGRES_PASSWORD", "PREFECT_PASSWORD"):
        assert f"{name} is missing" in compose(tmp_path, REQUIRED | {name: ""}).stderr
    services = json.loads(compose(tmp_path, REQUIRED).stdout)["services"]
    assert [port["host_ip"] for service in services.values() for port in service.get("ports", [])] == [
        "127.0.0.1"
    ]
    assert services["gpu-worker"]["build"]["target"] == "cuda"
    tags = [service.get("image", name) for name, service in services.items() if "build" in service]
    assert len(set(tags)) == len(tags) == 4


@pytest.fixture
def postgres():
    """The port of a server with compose.yaml's user, database and password."""
    programs, (port,) = Path(program("postgres")).resolve().parent, free_ports(1)
    user = "nobody" if os.geteuid() == 0 else None  # PostgreSQL refuses root.
    with tempfile.TemporaryDirectory() as folder:
        (Path(folder) / "password").write_text(REQUIRED["POSTGRES_PASSWORD"])
        if user:
            shutil.chown(folder, user)
        if subprocess.run(["test", "-x", programs / "initdb"], user=user).returncode:
            pytest.skip(f"the user {user} cannot run {programs / 'initdb'}")
        options = [
            "-D",
            "data",
            "-U",
            "prefect",
            "--pwfile=password",
            "--auth=scram-sha-256",
            "-E",
            "UTF8",
            "-N",
        ]
        subprocess.run(
            [programs / "initdb", *options], cwd=folder, user=user, check=True, capture_output=True
        )
        options = ["-D", "data", "-h", "127.0.0.1", "-p", port, "-k", folder]
        with running(programs / "postgres", *options, cwd=folder, user=user) as server:
            create = [programs / "createdb", "-h", "127.0.0.1", "-p", str(port), "-U", "prefect", "prefect"]
            login = {"PGPASSWORD": REQUIRED["POSTGRES_PASSWORD"]}
            until(lambda: not subprocess.run(create, env=login, capture_output=True).returncode)
            yield port
            server.terminate()
            server.wait()


@pytest.mark.slow
@pytest.mark.long
def test_composes_server_and_registration_run_on_a_real_postgresql(postgres, tmp_path):
    pytest.importorskip("prefect", reason="needs the flows extra")
    services, (port,) = json.loads(compose(tmp_path, REQUIRED).stdout)["services"], free_ports(1)

    def outside_a_container(name):
        """A service's command and environment, with every address on loopback."""
        text = json.dumps([services[name]["command"], services[name]["environment"]])
        changes = {
            "0.0.0.0": "127.0.0.1",
            "//server": "//127.0.0.1",
            '"database"': '"127.0.0.1"',
            "4200": port,
        }
        changes |= {'"5432"': f'"{postgres}"', "/tmp/prefect-ui": tmp_path / "ui", "/data/": f"{tmp_path}/"}
        text = re.sub("|".join(map(re.escape, changes)), lambda found: str(changes[found[0]]), text)
        command, environment = json.loads(text)
        environment = {name: value for name, value in environment.items() if value}
        environment |= {"PATH": str(Path(sys.executable).parent), "HOME": str(tmp_path)}
        image = dict(re.findall(r"(DO_NOT_TRACK|PREFECT_\w+)=(\w+)", (DEPLOY / "Dockerfile").read_text()))
        assert len(image) == 2
        return command, {"env": environment | image | {"PYTHONPATH": str(CHECKOUT)}, "cwd": CHECKOUT}

    command, options = outside_a_container("server")
    with running(*command, **options):
        command, options = outside_a_container("register")
        registered = subprocess.run(command, **options, capture_output=True, text=True)
        assert "is paused" in registered.stdout, registered.stderr
        url = f"http://127.0.0.1:{port}/api/deployments/count"
        assert requests.post(url, auth=("cloudtracks", "another"), timeout=60).json() == 9
        assert requests.post(url, timeout=60).status_code == 401
    assert not list(tmp_path.rglob("prefect.db"))


def test_the_kubernetes_manifests_build_and_match_the_schemas(tmp_path):
    validator = pytest.importorskip("kubernetes_validate")
    yaml = pytest.importorskip("yaml")
    command = [program("kubectl"), "kustomize", DEPLOY / "kubernetes"]
    built = subprocess.run(command, env={"HOME": str(tmp_path)}, capture_output=True, text=True, check=True)
    objects = list(yaml.safe_load_all(built.stdout))
    for found in objects:
        validator.validate(found, "1.33", strict=True)
    pods = [found["spec"]["template"] for found in objects if "template" in found.get("spec", {})]
    assert len(pods) == 7 and all(pod["spec"]["securityContext"]["runAsNonRoot"] for pod in pods)
    labels = [pod["metadata"]["labels"] for pod in pods]
    assert all(found["spec"]["selector"] in labels for found in objects if found["kind"] == "Service")
    assert "Secret" not in {found["kind"] for found in objects}


@pytest.mark.slow
@pytest.mark.parametrize("script", ["dask", "years"])
@pytest.mark.long
def test_the_slurm_scripts_scan_with_a_stand_in_for_srun(script, archive, out, journey, tmp_path):
    pytest.importorskip("distributed", reason="needs the dask extra")
    program("openssl")
    (tmp_path / "srun").write_text('#!/bin/sh\nwhile [ "$1" != dask ]; do shift; done\nexec "$@"\n')
    (tmp_path / "cloudtracks").write_text(
        f'#!/bin/sh\nexec {shlex.quote(sys.executable)} -m cloudtracks "$@"\n'
    )
    for name in ("srun", "cloudtracks"):
        (tmp_path / name).chmod(0o755)
    job = {"SLURM_SUBMIT_DIR": tmp_path, "SLURMD_NODENAME": "127.0.0.1", "SLURM_CPUS_PER_TASK": 1}
    job |= {
        "SLURM_ARRAY_TASK_ID": 2016,
        "DASK_PORT": free_ports(1)[0],
        "TMPDIR": tmp_path,
        "LOKY_MAX_CPU_COUNT": 1,
    }
    job |= {"PATH": os.pathsep.join([str(tmp_path), str(Path(sys.executable).parent), os.environ["PATH"]])}
    environment = os.environ | {name: str(value) for name, value in job.items()}
    command = (
        "bash",
        DEPLOY / "slurm" / f"{script}.sbatch",
        *ARGUMENTS[4 * (script == "years") :],
        "--out",
        out,
    )
    for model, status in (((), 2), (("--model", "starter"), 0)):
        with running(*command, *model, env=environment) as process:
            assert process.wait(400) == status
    journey.assert_clean(out)
    assert not list(tmp_path.glob(".dask-*"))
