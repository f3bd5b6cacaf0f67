"""Which models a scan uses: the bundles that it names, its catalogue's own, or the starter."""

import logging
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from shlex import join

from cloudtracks.catalogue.contents import refuse_release
from cloudtracks.catalogue.description import Description
from cloudtracks.catalogue.layout import FILE
from cloudtracks.catalogue.model_copy import (
    RELEASED_BUNDLE,
    RELEASED_STARTER,
    copy_fault,
    copy_folder,
    is_starter,
    pattern_copy_report,
)
from cloudtracks.composites.store import STORE, is_store
from cloudtracks.detect.bundle import MANIFEST, Bundle
from cloudtracks.errors import CloudtracksError
from cloudtracks.scan.settings import ScanSettings
from cloudtracks.storage.files import explained, is_remote, local_copy

_log = logging.getLogger(__name__)


@contextmanager
def open_bundle(model: Path | None) -> Iterator[Bundle]:
    """A bundle in a bucket is copied to this machine for as long as the block runs."""
    if not model or not is_remote(model):
        yield Bundle.open(model)
        return
    model = model.parent if model.name == MANIFEST else model
    if not (model / MANIFEST).exists():
        raise CloudtracksError(f"{model} is not a model bundle: give the folder that holds {MANIFEST}.")
    with local_copy(model) as folder:
        try:
            bundle = Bundle.open(folder)
        except CloudtracksError as error:
            raise CloudtracksError(str(error).replace(str(folder.resolve()), str(model))) from error
        yield bundle


@contextmanager
def open_model(settings: ScanSettings) -> Iterator[Bundle]:
    """The bundle to scan with. This writes nothing, and leaves it to the catalogue to refuse a wrong one."""
    refuse_release(out := settings.out)
    held = Description.read(out) if (out / FILE).exists() else None
    with ExitStack() as stack:
        try:
            bundle = stack.enter_context(open_bundle(settings.bundle))
        except CloudtracksError as error:
            if settings.bundle and held and not copy_fault(out, held):
                raise CloudtracksError(f"{error} With no --model, the scan uses the catalogue's.") from error
            raise
        if bundle.manifest.kind == "patterns":
            raise CloudtracksError(
                f"{settings.model} finds cloud patterns, not ship tracks. Give it as --patterns."
            )
        if held and held.model.id != bundle.model_id and _wants_its_own(settings, own := held.model.id):
            if fault := copy_fault(out, held):
                raise CloudtracksError(f"{fault}. {_ways_on(settings, own)}")
            if settings.model:
                _log.warning("%s goes on with its own starter, %s, not the installed one.", out, own)
            bundle = stack.enter_context(open_bundle(copy_folder(out, own)))
        yield bundle


@contextmanager
def open_patterns(out: Path, named: Path | None, recipe: str) -> Iterator[Bundle | None]:
    """The pattern model: the one `named`, or else any that the catalogue `out` holds. This writes nothing."""
    place = named
    if not named and (out / FILE).exists() and (held := Description.read(out)).patterns:
        if report := pattern_copy_report(out, held):
            raise CloudtracksError(report)
        place = copy_folder(out, held.patterns.id)
    if not place:
        yield None
        return
    from cloudtracks.patterns.granules import open_for_scan

    with open_bundle(place) as bundle:
        try:
            open_for_scan(bundle.folder, recipe)
        except CloudtracksError as error:
            raise CloudtracksError(str(error).replace(str(bundle.folder), str(place))) from error
        if named and (count := passes(bundle)) > 1:
            _log.warning(
                "%s is slow, with %d passes a picture. `patterns train --distil` makes a model with one.",
                named,
                count,
            )
        yield bundle


def passes(patterns: Bundle) -> int:
    """How many times a pattern model runs a network on a picture."""
    return len(patterns.manifest.files) * len(patterns.manifest.parameters["views"])


@contextmanager
def open_on_worker(settings: ScanSettings, model_id: str, patterns: bool = False) -> Iterator[Bundle]:
    """One of the scan's models on another machine, which need not see the catalogue if it has the bundle."""
    copy, named = copy_folder(settings.out, model_id), settings.patterns if patterns else settings.bundle
    with ExitStack() as stack:
        for place in (copy, named):
            with suppress(CloudtracksError), explained(copy):
                bundle = stack.enter_context(open_bundle(place))
                if bundle.model_id == model_id:
                    break
        else:
            other = named or ("--patterns" if patterns else "its starter")
            raise CloudtracksError(
                f"{copy} cannot be read from there, and {other} does not give "
                "that model. Keep the catalogue in a shared folder or at s3://, or name a bundle that is."
            )
        yield bundle


def _wants_its_own(settings: ScanSettings, model_id: str) -> bool:
    """`starter` takes in earlier starters, so that a schedule which names it outlives an upgrade."""
    return not settings.model or (settings.model == "starter" and is_starter(model_id))


def _ways_on(settings: ScanSettings, model_id: str) -> str:
    """For a catalogue whose model is not at hand. The commands are whole, so that they can be pasted."""
    if model_id != RELEASED_STARTER:
        return "Name that bundle once with --model, and later scans need none."
    out, model = settings.out, ["--model", RELEASED_BUNDLE]
    start = "It was made with the starter of release 0.1.0, and the installed one is better. Either"
    otherwise = "or name the old bundle once, from a checkout of cloudtracks"
    if not is_store(store := settings.composites or out / STORE):
        return (
            f"{start} scan its days again into another --out, {otherwise}: add `{join(model)}` to this scan. "
            "If its composites are kept elsewhere, add --composites STORE to see how to rescan those."
        )
    scan, elsewhere = (
        ["cloudtracks", "scan", "--from"],
        ["--composites", str(store)] * bool(settings.composites),
    )
    options = [*elsewhere, *["--patterns", str(settings.patterns)] * bool(settings.patterns)]
    rescan = join([*scan, str(out if elsewhere else store), "--out", f"{out}-rescanned", *options])
    go_on = join([*scan, str(out), "--out", str(out), *options, *model])
    return f"{start} rescan its store with that: `{rescan}`, {otherwise}: `{go_on}`."
