"""The flow `train-benchmark`: `cloudtracks benchmark`, with its runs here or on GPU workers."""

from collections.abc import Sequence
from pathlib import Path

from cloudtracks.benchmark.protocol import BenchmarkSettings
from cloudtracks.benchmark.run import run_benchmark
from cloudtracks.detect.bundle import MANIFEST, Bundle, read_manifest
from cloudtracks.errors import CloudtracksError, needs_extra
from cloudtracks.storage import files
from cloudtracks.training.runs import bundle_files
from cloudtracks.training.tracks.plan import TrackRun
from cloudtracks.training.tracks.train import run_here

with needs_extra("flows"):
    from prefect import flow, get_run_logger, task
    from prefect.artifacts import create_markdown_artifact
    from prefect.cache_policies import NO_CACHE
    from prefect.deployments import run_deployment
    from prefect.futures import wait


@flow(name="train-run", flow_run_name="{run.title}")
def train_run(run: TrackRun) -> None:
    """One training run. Deploy it where the GPUs are, with one run at a time for each."""
    run_here([run], get_run_logger().info)


# A run's folder, not Prefect's cache, knows whether it is finished.
@task(name="train-here", cache_policy=NO_CACHE)
def train_here(runs: Sequence[TrackRun], seeds: int) -> None:
    run_here(runs, get_run_logger().info, seeds)


@task(name="send-run", task_run_name="{run.title}", cache_policy=NO_CACHE)
def send_run(run: TrackRun, deployment: str) -> None:
    sent = run_deployment(deployment, parameters={"run": run.model_dump(mode="json")}, timeout=None)
    state = sent.state  # type: ignore[union-attr]
    if not (state and state.is_completed()):
        raise CloudtracksError(f"{run.title} did not finish on {deployment}: {state and state.message}")


def _check_replaceable(target: Path) -> None:
    """Publishing replaces a bundle that a benchmark or `train` made, and nothing else."""
    with files.explained(target):
        present = [path for path in bundle_files(target) if path.exists()]
        earlier = read_manifest(target / MANIFEST) if (target / MANIFEST).exists() else None
    ours = {MANIFEST, *earlier.files} if earlier and "recipe_check" in earlier.training else set()
    if lost := [path for path in present if path.name not in ours]:
        raise CloudtracksError(f"{lost[0]} would be lost: it is no part of a published bundle. Move it.")


@flow(name="train-benchmark")
def train_benchmark(
    out: Path,
    profile: str | None = None,
    data: Path | None = None,
    record: str | int | None = None,
    models: list[str] | None = None,
    seeds: int | None = None,
    sweep: bool | None = None,
    epochs: int | None = None,
    steps: int | None = None,
    pretrained: bool | None = None,
    split: str | None = None,
    labels: list[str] | None = None,
    uncertain: str | None = None,
    unlabelled_empty: bool | None = None,
    recipe: str | None = None,
    deployment: str | None = None,
    publish: str | None = None,
    device: str | None = None,
) -> Path:
    """Rebuild the CloudTracks benchmark, and return the best bundle: the `model` for scan-archive.

    With `deployment`, such as "train-run/gpu", all of a round's runs are sent to its workers at once.
    They must see `out` and `data` at the same paths. With `publish`, a folder or an s3:// address, the best
    bundle is copied there.
    """
    given = {name: value for name, value in locals().items() if name not in ("deployment", "publish")}
    settings, target = BenchmarkSettings(**given), files.locate(publish) if publish else None

    if target:
        _check_replaceable(target)

    def run_all(runs: Sequence[TrackRun]) -> None:
        if deployment:
            sent = [send_run.submit(run, deployment) for run in runs]
            wait(sent)  # One failure does not stop the others.
            for future in sent:
                future.result()
        else:
            train_here(runs, settings.seed_count)

    report = run_benchmark(settings, run_all, get_run_logger().info)
    create_markdown_artifact(report.data, key="benchmark-data")
    create_markdown_artifact(report.tables, key="benchmark-tables")
    if target:
        _check_replaceable(target)
        with files.explained(target):
            # The manifest goes last, so a mixture fails its checksums.
            for name in (*Bundle.open(report.best).manifest.files, MANIFEST):
                files.write_bytes(target / name, (report.best / name).read_bytes())
    return report.best
