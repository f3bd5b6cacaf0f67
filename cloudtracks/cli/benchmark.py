from pathlib import Path
from typing import Annotated

from typer import Option

from cloudtracks.cli import training_options as shared


def benchmark(
    out: Annotated[Path, Option(metavar="DIR", help="For the data, runs, report and bundles.")],
    profile: Annotated[
        str, Option(metavar="paper|quick", help="quick: small models on simulated data, for a CPU.")
    ] = "paper",
    data: Annotated[
        Path | None, Option(metavar="DIR|ZIP", help="Labelme files. Default: CloudTracks, from Zenodo.")
    ] = None,
    record: Annotated[str | None, Option(metavar="NUMBER", help="A Zenodo record to fetch.")] = None,
    models: Annotated[
        list[str] | None,
        Option("--model", metavar="NAME", help="Repeatable. Default: the paper's three, and the tracer."),
    ] = None,
    seeds: Annotated[int | None, Option(metavar="N", help="Default: 3, or 1 if quick.")] = None,
    sweep: Annotated[
        bool | None, Option(help="Try the paper's optimisers and rates. Default: unless quick.")
    ] = None,
    epochs: shared.Epochs = None,
    steps: shared.Steps = None,
    pretrained: shared.Pretrained = None,
    split: shared.Split = None,
    labels: shared.Labels = None,
    uncertain: shared.Uncertain = None,
    unlabelled_empty: shared.UnlabelledEmpty = None,
    recipe: shared.Recipe = None,
    device: shared.Device = None,
    data_only: Annotated[bool, Option("--data-only", help="Fetch and describe the data, and stop.")] = False,
) -> None:
    """Rebuild the CloudTracks benchmark: its tables, figures and models.

    A rerun does only the runs that are unfinished. The best model on validation is left in DIR/best.
    """
    options = {name: value for name, value in locals().items() if name != "data_only"}
    from cloudtracks.benchmark.prepare import prepare_benchmark
    from cloudtracks.benchmark.run import run_benchmark
    from cloudtracks.benchmark.settings import BenchmarkSettings

    settings = BenchmarkSettings(**options)
    if data_only:
        print(prepare_benchmark(settings).markdown())
        return
    report = run_benchmark(settings)
    print(f"\n{report.tables}\n\nWrote {out / 'report.md'}. To scan, give --model {out / 'best'}")
