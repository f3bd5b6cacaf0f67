"""The title, authors and licence that the user gives a release, and its citation file."""

import json
import re
from collections.abc import Sequence

from packaging.licenses import canonicalize_license_expression

from cloudtracks.catalogue.contents import Release
from cloudtracks.errors import CloudtracksError

# Control characters, undecodable bytes and the like, which YAML or netCDF cannot hold.
_UNWRITABLE = re.compile("[\x00-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]")


def checked_credit(title: str, authors: str | Sequence[str], license: str) -> Release:
    names = [_line("author", name) for name in ([authors] if isinstance(authors, str) else authors)]
    if not names:
        raise CloudtracksError("A release needs an author: give --author.")
    return Release(title=_line("title", title), authors=list(dict.fromkeys(names)), license=_spdx(license))


def licence_address(release: Release) -> str:
    return f"https://spdx.org/licenses/{release.license}.html"


def citation(release: Release, abstract: str) -> str:
    """CITATION.cff. An author's name stays whole, as nothing shows which part of it is the family's."""

    def quoted(text: str) -> str:
        return json.dumps(text, ensure_ascii=False)  # A JSON string is a string in every version of YAML.

    lines = [
        "cff-version: 1.2.0",
        "message: If you use this data set, please cite it as below.",
        "type: dataset",
        f"title: {quoted(release.title)}",
        "authors:",
        *(f"  - name: {quoted(name)}" for name in release.authors),
        f"license: {quoted(release.license)}",
        f"abstract: {quoted(abstract)}",
    ]
    return "\n".join(lines) + "\n"


def _line(subject: str, given: str) -> str:
    if not (text := " ".join(str(given).split())):
        raise CloudtracksError(f"The {subject} is empty: give --{subject} some text.")
    if found := _UNWRITABLE.search(text):
        raise CloudtracksError(
            f"The {subject} {text!a} holds {found[0]!a}, which is not text. Type it again."
        )
    return text


def _spdx(given: str) -> str:
    """One licence from the SPDX list, in any letter case, and with spaces for its hyphens."""
    try:
        name: str = canonicalize_license_expression("-".join(str(given).split()))
    except ValueError:
        name = ""
    if not re.fullmatch(r"(?!LicenseRef-)[\w.-]+", name):
        raise CloudtracksError(
            f"The licence {given!a} is not one SPDX identifier, such as CC-BY-4.0, CC0-1.0 or OGL-UK-3.0."
        )
    return name
