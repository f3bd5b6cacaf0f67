"""Start a Prefect server and workers on this machine, and register the deployments. See docs/deploy.md."""

import os
import secrets
import shlex
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import requests
import typer
from typer import Option

from cloudtracks.catalogue.layout import FILE
from cloudtracks.errors import CloudtracksError, needs_extra
from cloudtracks.regions import parse_region
from cloudtracks.scan import ScanSettings
from cloudtracks.scan.model import open_bundle, open_model, open_patterns
from cloudtracks.storage.files import explained

if TYPE_CHECKING:
    from prefect.client.orchestration import SyncPrefectClient

CHECKOUT = Path(__file__).resolve().parents[1]
# How many flow runs a worker of each pool takes at once.
POOLS = {"cpu": 4, "gpu": 1}
SCHEDULED = "scan-archive/scheduled"

_PREFECT = (sys.executable, "-m", "prefect", "--no-prompt")
_START_S = 300


def _option(name: str, text: str) -> typer.models.OptionInfo:
    return Option(envvar=f"CLOUDTRACKS_{name}", help=text)


def main(
    model: Annotated[
        str, _option("MODEL", "A bundle, or 'starter'. Default: the catalogue's own model.")
    ] = "",
    patterns: Annotated[
        str, _option("PATTERNS", "A bundle that maps cloud patterns too. Default: the catalogue's, if any.")
    ] = "",
    out: Annotated[str, _option("OUT", "The catalogue.")] = str(CHECKOUT / "runs" / "catalogue"),
    start: Annotated[str, _option("START", "The schedule's first day. Without it, it stays paused.")] = "",
    end: Annotated[str, _option("END", "The schedule's last day. Default: always today.")] = "",
    regions: Annotated[str, _option("REGIONS", "Regions, with ' + ' between them. Default: all six.")] = "",
    scheduler: Annotated[str, _option("SCHEDULER", "A Dask scheduler for the granules.")] = "",
    token_block: Annotated[str, _option("TOKEN_BLOCK", "A Secret block with the Earthdata token.")] = "",
    port: Annotated[int, Option(min=1, max=65535, help="The server's port on 127.0.0.1.")] = 4200,
    home: Annotated[Path, Option(help="For the server's database and the logs.")] = CHECKOUT / "runs/prefect",
    register_only: Annotated[
        bool, Option("--register-only", help="Start nothing: register with the server at PREFECT_API_URL.")
    ] = False,
) -> None:
    """Run a Prefect server, a CPU worker and a GPU worker on loopback until Ctrl-C."""
    with needs_extra("flows"):
        if not find_spec("prefect"):
            raise ModuleNotFoundError(name="prefect")
    os.environ.update(DO_NOT_TRACK="1", PREFECT_SERVER_ANALYTICS_ENABLED="false")
    _set_parameters(model, out, start, end, regions, scheduler, token_block, patterns)
    if register_only:
        if not os.environ.get("PREFECT_API_URL"):
            raise CloudtracksError("--register-only needs PREFECT_API_URL.")
        _register(schedule=bool(start), restarted=False)
    else:
        _serve(home.expanduser().absolute(), port, schedule=bool(start))


def _set_parameters(
    model: str, out: str, start: str, end: str, regions: str, scheduler: str, block: str, patterns: str
) -> None:
    """A mistake is reported now, and not by a run. Paths become absolute for the workers."""
    if end and not start:
        raise CloudtracksError("Give --start with --end.")
    days = {"start": start or "2002-07-04", "end": end or None, "catch_up": True}
    models = {"model": model.strip() or None, "patterns": patterns.strip() or None}
    settings = ScanSettings(out=out, regions=regions or None, **models, **days)
    _check_model(settings)
    for region in settings.regions:
        parse_region(region)
    values = {
        "MODEL": settings.model,
        "PATTERNS": settings.patterns,
        "OUT": settings.out,
        "START": start and settings.start,
        "END": settings.end,
        "REGIONS": " + ".join(str(Path(r).absolute()) if Path(r).is_file() else r for r in settings.regions),
        "SCHEDULER": scheduler,
        "TOKEN_BLOCK": block,
    }
    os.environ.update({f"CLOUDTRACKS_{name}": str(value or "") for name, value in values.items()})


def _check_model(settings: ScanSettings) -> None:
    with explained(settings.bundle or settings.out), open_bundle(settings.bundle) as bundle:
        if not settings.model and not (settings.out / FILE).exists():
            raise CloudtracksError(
                f"{settings.out} would be a new catalogue. Give --model: a bundle, or starter."
            )
    if patterns := settings.patterns:
        with explained(patterns), open_patterns(settings.out, patterns, bundle.manifest.recipe):
            pass
    if not settings.bundle:
        try:
            with explained(settings.out), open_model(settings):
                pass
        except CloudtracksError as error:
            # The stack still starts, because it also trains, and scans into other catalogues.
            print(f"Warning: scans into {settings.out} will fail. {error}", file=sys.stderr, flush=True)


def _serve(home: Path, port: int, schedule: bool) -> None:
    try:
        socket.create_server(("127.0.0.1", port)).close()
    except OSError as error:
        raise CloudtracksError(
            f"Port {port} cannot be used ({error.strerror}): give another --port."
        ) from error
    home.mkdir(mode=0o700, parents=True, exist_ok=True)
    # Whoever can reach a Prefect server can run code, and other users and web pages can reach loopback.
    if not (password := home / "password").exists():
        _write_private(password, f"cloudtracks:{secrets.token_urlsafe(24)}")
    url = f"http://127.0.0.1:{port}"
    client = {
        "PREFECT_API_URL": f"{url}/api",
        "PREFECT_API_AUTH_STRING": password.read_text().strip(),
        "DO_NOT_TRACK": "1",
    }
    _write_private(
        home / "env", "".join(f"export {name}={shlex.quote(text)}\n" for name, text in client.items())
    )
    os.environ.pop("PREFECT_API_KEY", None)
    os.environ.update(
        client,
        PREFECT_HOME=str(home),
        PREFECT_SERVER_API_AUTH_STRING=client["PREFECT_API_AUTH_STRING"],
        PREFECT_SERVER_CORS_ALLOWED_ORIGINS=url,
        PREFECT_SERVER_UI_SHOW_PROMOTIONAL_CONTENT="false",
    )
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt), ExitStack() as stack:
        running = {}

        def launch(name: str, *arguments: object) -> None:
            running[name] = stack.enter_context(_process(home / f"{name}.log", *arguments))

        def check() -> None:
            for name, process in running.items():
                if process.poll() is not None:
                    raise CloudtracksError(f"The {name} has stopped: see {home / name}.log.")

        launch("server", "server", "start", "--host", "127.0.0.1", "--port", port)
        while not _is_up():
            check()
            time.sleep(0.5)
        _register(schedule, restarted=True)
        for pool, limit in POOLS.items():
            launch(f"{pool}-worker", "worker", "start", "--pool", pool, "--limit", limit)
        print(f"Ready at {url}, with the password in {password}. Ctrl-C stops it. In another shell:")
        print(f"  . {shlex.quote(str(home / 'env'))}")
        print("  prefect deployment run scan-archive/default -p start=DAY -p end=DAY --watch", flush=True)
        while True:
            check()
            time.sleep(1)


def _register(schedule: bool, restarted: bool) -> None:
    """`restarted` says that the workers are new, so that no run of the schedule is under way."""
    deadline = time.monotonic() + _START_S
    while not _is_up():
        if time.monotonic() > deadline:
            raise CloudtracksError(f"No Prefect server answers at {os.environ['PREFECT_API_URL']}.")
        time.sleep(2)
    for pool in POOLS:
        _prefect("work-pool", "create", pool, "--type", "process", "--overwrite")
    # Prefect reads its settings from the environment when it is imported.
    from prefect import get_client

    with get_client(sync_client=True) as client:
        under_way = None if restarted else _scheduled_parameters(client)
        _prefect("deploy", "--all")
        state = _switch_schedule(client, schedule, under_way)
    print(f"Registered the deployments. {SCHEDULED} {state}.", flush=True)


def _scheduled_parameters(client: "SyncPrefectClient") -> dict[str, Any] | None:
    """What the schedule is working on, if it is on."""
    from prefect.exceptions import ObjectNotFound

    with suppress(ObjectNotFound):
        deployment = client.read_deployment_by_name(SCHEDULED)
        if any(entry.active for entry in deployment.schedules):
            return deployment.parameters
    return None


def _switch_schedule(client: "SyncPrefectClient", on: bool, under_way: dict[str, Any] | None) -> str:
    """An interval's first run is a whole interval away, so one is started now, unless this work has begun."""
    from prefect.exceptions import ObjectNotFound

    try:
        deployment = client.read_deployment_by_name(SCHEDULED)
    except ObjectNotFound:  # `deploy --all` can pass over a deployment and still succeed.
        raise CloudtracksError(f"`prefect deploy --all` did not register {SCHEDULED}.") from None
    (catch_up,) = (entry for entry in deployment.schedules if entry.slug == "catch-up")
    client.update_deployment_schedule(deployment.id, catch_up.id, active=on)
    if not on:
        return "is paused: give --start to set it going"
    if deployment.parameters == under_way:
        return "runs every six hours"
    if block := deployment.parameters.get("token_block"):
        try:
            client.read_block_document_by_name(block, "secret", include_secrets=False)
        except ObjectNotFound:
            return (
                "runs every six hours. To start sooner, make the Secret block that --token-block names, "
                f"and run `prefect deployment run {SCHEDULED}`"
            )
    client.create_flow_run_from_deployment(deployment.id)
    return "starts now, and then runs every six hours"


def _is_up() -> bool:
    with suppress(requests.RequestException):
        return requests.get(f"{os.environ['PREFECT_API_URL']}/health", timeout=10).ok
    return False


def _prefect(*arguments: str) -> None:
    done = subprocess.run([*_PREFECT, *arguments], cwd=CHECKOUT, capture_output=True, text=True)
    if done.returncode:
        raise CloudtracksError(f"`prefect {' '.join(arguments)}` failed:\n{done.stdout}{done.stderr}")


@contextmanager
def _process(log: Path, *arguments: object) -> Iterator[subprocess.Popen[bytes]]:
    """Each has its own process group, so that the workers can be stopped before their server."""
    with log.open("ab") as output:
        command = [*_PREFECT, *map(str, arguments)]
        process = subprocess.Popen(command, cwd=CHECKOUT, stdout=output, stderr=output, process_group=0)
    try:
        yield process
    finally:
        for ending in (signal.SIGTERM, signal.SIGKILL):
            with suppress(ProcessLookupError, subprocess.TimeoutExpired):
                os.killpg(process.pid, ending)
                process.wait(20)


def _write_private(path: Path, text: str) -> None:
    path.touch(mode=0o600)
    path.write_text(text)


if __name__ == "__main__":
    app = typer.Typer(add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)
    app.command()(main)
    try:
        app()
    except CloudtracksError as error:
        sys.exit(f"Error: {error}")
