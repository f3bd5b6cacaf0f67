"""The whole recipe: train an ensemble, relabel and retrain, distil, and write bundles and a report."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from filelock import FileLock, Timeout

from cloudtracks.detect.bundle import MANIFEST, Bundle, Manifest
from cloudtracks.detect.runtime import NETWORK
from cloudtracks.errors import CloudtracksError, needs_extra
from cloudtracks.patterns.folder import KaggleFolder, parse_size
from cloudtracks.patterns.model import KIND, Parameters
from cloudtracks.patterns.training.ensembles import Variant, ablations, complementary
from cloudtracks.patterns.training.plan import FOLDS, Part, PatternData, PatternRun, Teacher, decode_folder
from cloudtracks.patterns.training.report import FILES, describe, write_report
from cloudtracks.patterns.training.settings import PatternSettings
from cloudtracks.storage.receipts import checksum
from cloudtracks.training.runs import Publisher
from cloudtracks.training.settings import starting_weights

DISTILLED = "distilled"


@dataclass(frozen=True)
class Trained:
    """What `train` made.

    Attributes:
        ensemble: The bundle in `settings.out`.
        distilled: The small model's bundle, if one was asked for.
        tables: The scores in report.md, in Markdown.
    """

    ensemble: Bundle
    distilled: Bundle | None
    tables: str

    def _repr_markdown_(self) -> str:
        return self.tables


def train(settings: PatternSettings, say: Callable[[str], object] = print) -> Trained:
    """Train a pattern model, as `cloudtracks patterns train` does. It needs the `train` extra.

    The folder work-patterns/ in `settings.out` keeps every run, so a rerun resumes.

    Args:
        settings: The data, the networks and the folder to write.
        say: What to call with each message.

    Returns:
        The bundles and their Dice scores, which a notebook shows as tables.

    Example:
        ```python
        from cloudtracks.patterns.training.settings import PatternSettings
        from cloudtracks.patterns.training.train import train

        trained = train(PatternSettings(data="kaggle", out="pattern-model", distil=True))
        print(trained.tables)
        ```
    """
    members, work = settings.members(), settings.out / "work-patterns"
    publisher = Publisher(work, begun=(".lock",), finished=f"*/{NETWORK}")
    names = [f"{n}-{member.name}.onnx" for n in range(1, len(members) + 1) for member in members]
    names += [MANIFEST, *FILES]
    if settings.distil:
        names += [f"{DISTILLED}/{name}" for name in (MANIFEST, f"1-{settings.student().name}.onnx")]
    publisher.check(settings.out / name for name in names)
    source = KaggleFolder(settings.data, parse_size(settings.mask_size) if settings.mask_size else None)
    if settings.test and "test" not in (split for split, _ in source.splits.values()):
        raise CloudtracksError(f"{settings.data} has no test split to score.")
    source.images  # noqa: B018 (bad data is named before the slow import, and before any folder is made)
    with needs_extra("train"):
        from cloudtracks.patterns.training import fit
    publisher.begin()
    try:
        lock = FileLock(work / ".lock", timeout=0).acquire()
    except Timeout as error:
        raise CloudtracksError(f"{settings.out} is being trained by another process.") from error
    with lock:
        sizes = dict.fromkeys(member.size for member in members)
        datasets = {
            size: decode_folder(source, size, settings.relabel == "train+test", work) for size in sizes
        }
        dataset = datasets[members[0].size]  # They differ only in their images.
        say(describe(dataset, source))
        folders = {size: each.folder.name for size, each in datasets.items()}
        runs = [
            PatternRun(
                member=member,
                seed=settings.seed + n,
                fold=n % FOLDS,
                dataset=folders[member.size],
                parent=work,
                device=settings.device,
            )
            for n, member in enumerate(members)
        ]
        fit.get_ready(settings, runs, say)
        answer = partial(fit.answer, workers=settings.workers)
        tried = _members(settings, dataset, runs, answer)
        alone = [variant for tries in tried for variant in tries]
        whole, *unselected = _ensembles(tried, settings.keep)
        students = [_student(settings, whole, runs, answer)] if settings.distil else []
        parts: list[Part] = ["validation", "test"] if settings.test else ["validation"]
        answer([run for variant in (*alone, *students) for run in variant.runs], *parts)
        ensemble = _bundle(whole, parts, settings, publisher, settings.out)
        distilled = (
            _bundle(students[0], parts, settings, publisher, settings.out / DISTILLED, ensemble)
            if students
            else None
        )
        others = [*unselected, *ablations(whole, alone)]
        tables = write_report(work / "report", describe(dataset, source), [whole, *students], others, parts)
        if whole.scores("validation").mean() <= others[-1].scores("validation").mean():
            say("Warning: on validation it is no better than predicting nothing. Train it for longer.")
        publisher.copy({settings.out / name: work / "report" / name for name in FILES})
    if not students and (settings.out / DISTILLED).exists():
        say(f"{settings.out / DISTILLED} is from an earlier run. Add --distil to bring it up to date.")
    return Trained(ensemble, distilled, tables)


def _members(
    settings: PatternSettings, dataset: PatternData, runs: list[PatternRun], answer: Callable[..., None]
) -> list[tuple[Variant, ...]]:
    """The tries at each member: one, or with pseudo-labels two."""

    def trained(runs: list[PatternRun]) -> list[Variant]:
        answer(runs, "validation")
        return [Variant(f"Only {run.title}", dataset, [run]) for run in runs]

    first = trained(runs)
    if settings.relabel == "none":
        return list(zip(first))
    teacher = _teacher("pseudo-labels", Variant("", dataset, runs), answer)
    second = trained([run.model_copy(update={"teacher": teacher}) for run in runs])
    return list(zip(first, second, strict=True))


def _ensembles(tried: list[tuple[Variant, ...]], keep: int | None) -> list[Variant]:
    """The better try at each member. If only `keep` of them stay, a second ensemble has them all."""
    best = [max(tries, key=lambda variant: variant.scores("validation").mean()) for tries in tried]

    def joined(members: list[Variant], title: str) -> Variant:
        return Variant(title, best[0].dataset, [member.runs[0] for member in members])

    title = "Ensemble" if (keep or len(best)) > 1 else "Model"
    if not keep or keep == len(best):
        return [joined(best, title)]
    return [joined(complementary(best, keep), title), joined(best, f"With all {len(best)} networks")]


def _teacher(use: str, ensemble: Variant, answer: Callable[..., None]) -> Teacher:
    """It labels the training images and Kaggle's unlabelled ones, never a held-out split."""
    parts = [part for part in ("train", "unlabelled") if part in ensemble.dataset.index.parts]
    answer(ensemble.runs, *parts)
    names = [run.folder.name for run in ensemble.runs]
    return Teacher.model_validate({"use": use, "runs": names, "parts": parts, "cutoffs": ensemble.cutoffs})


def _student(
    settings: PatternSettings, whole: Variant, runs: list[PatternRun], answer: Callable[..., None]
) -> Variant:
    """It starts from a network of its own architecture and size, if there is one: best from a member.

    It learns the teacher's probabilities, so it keeps the teacher's cut-offs too.
    """
    member = settings.student()
    start = next((run.folder.name for run in (*whole.runs, *runs) if member.follows(run.member)), None)
    teacher = _teacher("distillation", whole, answer)
    changes = {"member": member, "dataset": whole.dataset.folder.name, "teacher": teacher, "start": start}
    run = whole.runs[0].model_copy(update=changes)
    return Variant("Distilled, one pass", whole.dataset, [run], fixed=whole.cutoffs)


def _bundle(
    variant: Variant,
    parts: list[Part],
    settings: PatternSettings,
    publisher: Publisher,
    folder: Path,
    teacher: Bundle | None = None,
) -> Bundle:
    """`teacher` is the ensemble, if this is its distilled model."""
    files = {f"{number}-{run.member.name}.onnx": run for number, run in enumerate(variant.runs, 1)}
    labelled, unlabelled = (len(variant.dataset.part(part)) for part in ("train", "unlabelled"))
    parameters = Parameters(
        views=variant.runs[0].views, cutoffs=variant.cutoffs, presence=variant.presence, areas=variant.areas
    )
    origins = dict.fromkeys(_origin(run, teacher) for run in variant.runs)
    manifest = Manifest(
        name=f"patterns-{settings.preset}" + "-distilled" * bool(teacher),
        kind=KIND,
        recipe=settings.picture,
        trained_on=f"{labelled:,} images in {settings.data.resolve().name}"
        + f", and {unlabelled:,} model-labelled ones" * bool(unlabelled),
        parameters=parameters.model_dump(mode="json"),
        training={name: run.decisive() for name, run in files.items()} | {"started_from": "; ".join(origins)},
        scores={part: variant.summary(part) for part in parts},
        files={name: checksum(run.network) for name, run in files.items()},
    )
    (publisher.work / MANIFEST).write_text(manifest.model_dump_json(indent=2) + "\n", encoding="utf-8")
    sources = {name: run.network for name, run in files.items()}
    return publisher.publish(Bundle(publisher.work, manifest), folder, sources=sources)


def _origin(run: PatternRun, teacher: Bundle | None) -> str:
    if run.start and teacher:
        return f"the network {run.start}, trained for {teacher.model_id}"
    return starting_weights(run.member.encoder, run.member.pretrained)
