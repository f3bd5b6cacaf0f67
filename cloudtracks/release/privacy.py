"""Keep the names of folders and servers, and whatever else an error quoted, out of a release."""

import re
from typing import Any

import pyarrow as pa

from cloudtracks.catalogue.description import Description
from cloudtracks.catalogue.reader import KEPT

WITHHELD = "The cause named a file or a server, and is left out."

_SETTINGS = ("start", "end", "platforms", "collection", "regions")
_GRANULE = re.compile(r"M[OY]D\w+\.A\d{7}\.\d{4}(\.\d+)*(\.hdf|\.nc)?")
# No word has a dot or a slash within it, or is as long as a token.
_PLAIN = re.compile(r"([A-Za-z0-9',-]{0,20}\.?( |$))*")
_PLACE = re.compile(r"\w+://|(?<!\w)(~|[A-Za-z]:)?[/\\]+[\w.~]|(?<!\S)\S+@\w")


def public_reason(reason: str) -> str:
    """Our messages say what happened, and quote the particulars after a colon or in brackets.

    Only the first part is kept, and only if it is plain words and granules' names.
    """
    start = KEPT * reason.startswith(KEPT)
    clause, *particulars = re.split(r": | \(", reason.removeprefix(KEPT), maxsplit=1)
    is_plain = _PLAIN.fullmatch(_GRANULE.sub("", clause))
    return start + (clause + "." * len(particulars) if is_plain else WITHHELD)


def public_ledger(ledger: pa.Table) -> pa.Table:
    """The `source` of a file that held no granule is its whole path."""
    for name, public in (("reason", public_reason), ("source", lambda path: re.split(r"[/\\]", path)[-1])):
        values = pa.array([text and public(text) for text in ledger[name].to_pylist()], pa.string())
        ledger = ledger.set_column(ledger.column_names.index(name), ledger.field(name), values)
    return ledger


def public_value(value: Any, key: str = "") -> Any:
    """JSON whose texts end before any path or address. A folder's name may have spaces, so the rest goes."""
    if isinstance(value, dict):
        return {name: public_value(item, name) for name, item in value.items()}
    if isinstance(value, list):
        return [public_value(item) for item in value]
    if isinstance(value, str) and key == "reason":
        return public_reason(value)
    if isinstance(value, str) and (place := _PLACE.search(value)):
        return f"{value[: place.start()]}(left out)"
    return value


def public_description(about: Description) -> Description:
    models = {
        name: model.model_copy(update={"trained_on": public_value(model.trained_on)})
        for name, model in (("model", about.model), ("patterns", about.patterns))
        if model
    }
    settings = {name: public_value(value) for name, value in about.settings.items() if name in _SETTINGS}
    return about.model_copy(update={**models, "settings": settings})
