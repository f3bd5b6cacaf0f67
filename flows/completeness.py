"""The flow `completeness`: `cloudtracks completeness`, with its table of recall as an artifact."""

from functools import partial
from pathlib import Path
from textwrap import indent

from cloudtracks.analysis.basis import Basis
from cloudtracks.analysis.completeness.recall import recall_frame, recall_sheet
from cloudtracks.analysis.completeness.run import measure_completeness
from cloudtracks.analysis.selection import Selection
from cloudtracks.earthdata.credentials import find_token
from cloudtracks.errors import CloudtracksError, needs_extra
from cloudtracks.scan.passes import PassSummary
from flows.scan_archive import read_token

with needs_extra("flows"):
    from prefect import flow
    from prefect.artifacts import create_markdown_artifact


@flow(name="completeness")
def completeness(
    catalogue: str | Path,
    start: str | int | None = None,
    end: str | int | None = None,
    effort: float = 1,
    composites: str | Path | None = None,
    source: str | Path | None = None,
    workers: int | None = None,
    token_block: str | None = None,
) -> PassSummary:
    """Plant tracks in a sample of a catalogue's scenes, so that its changes can be corrected.

    Args:
        catalogue: A catalogue's folder or s3:// address.
        start: The first year, month or day to do. Months are done whole.
        end: The last, which is included.
        effort: How many times the usual sample to take, from 1 to 10.
        composites: The catalogue's composite store, if that is not inside it.
        source: A folder of the scanned L1B files, for scenes that are not in a store.
        workers: How many processes plant and trace. The default is one for each core.
        token_block: The name of a Secret block that holds the Earthdata token, for scenes that must be
            fetched. Without one, the token comes from the environment.

    Returns:
        What this run did. The artifact `completeness` has that, and the recall.

    Raises:
        CloudtracksError: It could not go on, or it did the rest but some granules failed.

    Example:
        ```python
        from flows.completeness import completeness

        completeness("catalogue")
        ```
    """
    token = partial(read_token, token_block) if token_block else find_token
    done = measure_completeness(
        catalogue,
        start=start,
        end=end,
        effort=effort,
        composites=composites,
        source=source,
        workers=workers,
        token=token,
    )
    frame, notes = recall_frame(basis := Basis(Selection(catalogue, start=start, end=end)))
    # Indented, so that file names in the reasons stay plain text.
    create_markdown_artifact(
        indent(f"{done}\n\n{recall_sheet(frame, basis, notes)}", "    "), key="completeness"
    )
    if done.failed:
        raise CloudtracksError(str(done))
    return done
