"""Fetch the known granule as a scan would, and judge each step."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cached_property, partial
from pathlib import Path
from tempfile import TemporaryDirectory

from cloudtracks.check import known
from cloudtracks.check.result import CheckResult, NotChecked, Step, judge
from cloudtracks.check.steps import STEPS, judge_clouds, judge_picture
from cloudtracks.earthdata.credentials import find_token
from cloudtracks.earthdata.fetch import Link, fetch
from cloudtracks.earthdata.ranges import DAMAGED, Surprise, fetch_extract
from cloudtracks.earthdata.retry import DEFAULT_POLICY, RequestFailed, RetryPolicy
from cloudtracks.earthdata.search import RemoteGranule, search
from cloudtracks.errors import CloudtracksError, CredentialsError, GranuleMissing
from cloudtracks.modis import mod06
from cloudtracks.modis.extracts import holds_bands, matches_whole
from cloudtracks.modis.recipes import BANDS, DEFAULT_RECIPE
from cloudtracks.regions import parse_region
from cloudtracks.scan.granule import identify
from cloudtracks.workers import Workers

_REGION = "ne-pacific"


def run_check(
    on_step: Callable[[Step], object] | None = None, policy: RetryPolicy = DEFAULT_POLICY
) -> CheckResult:
    """Prove this install on Terra's granule 2002121.1920, whose composite is known.

    It needs Earthdata credentials, downloads a few hundred MB, and keeps no files.

    Args:
        on_step: What to call with each step's verdict as it comes.
        policy: How often, and for how many seconds, each request is tried.

    Returns:
        A verdict on each step, and the names of those that `failed`. A failure raises nothing.

    Example:
        ```python
        from cloudtracks.check.run import run_check

        result = run_check(print)
        print(result.conclusion)
        ```
    """
    steps = []
    with (
        TemporaryDirectory(prefix="cloudtracks-", ignore_cleanup_errors=True) as scratch,
        Workers(1) as workers,
    ):
        for step in _Run(Path(scratch), workers, policy).steps():
            steps.append(step)
            if on_step:
                on_step(step)
    return CheckResult(steps)


class _Run:
    def __init__(self, scratch: Path, workers: Workers, policy: RetryPolicy) -> None:
        self.scratch, self.workers, self.policy = scratch, workers, policy
        self.search_error: CloudtracksError | None = None

    def steps(self) -> Iterator[Step]:
        yield (login := judge("login", self.login))
        yield (listed := judge("search", self.search, *([login] if login.status == "failed" else [])))
        yield (download := judge("download", self.download, listed))
        yield judge("ranges", self.ranges, download)
        judged: list[Step] = []

        def examine() -> str:
            judged.extend(self.workers.call(judge_picture, self.file))
            return ""

        first = judge(STEPS[0], examine, download)
        # The worker gives no verdicts if it could not start on the file, or crashed.
        cause = first if download.status == "ok" else download
        yield from judged or [first, *(judge(name, examine, cause) for name in STEPS[1:])]
        placed = any(step.name == "geolocation" and step.status == "ok" for step in judged)
        yield judge("MOD06", partial(self.clouds, placed), download)

    @cached_property
    def token(self) -> str:
        return find_token()

    @cached_property
    def remote(self) -> RemoteGranule:
        return self.find("021KM")

    @cached_property
    def file(self) -> Path:
        return fetch(self.remote, self.scratch, self.token, self.policy)

    def find(self, product: str) -> RemoteGranule:
        day = known.START.date()
        found = search("terra", day, day, parse_region(_REGION), self.token, self.policy, product=product)
        for remote in found:
            if remote.name.start == known.START:
                return remote
        raise GranuleMissing(
            f"The search lists {len(found)} MOD{product} granules over {_REGION} on {day}, "
            f"and none from {known.START:%H:%M} UTC."
        )

    def login(self) -> str:
        """Only a download proves a token, so this searches and asks for the granule's first byte."""
        try:
            remote = self.remote
        except CredentialsError:
            raise
        except CloudtracksError as error:
            self.search_error = error
            raise NotChecked("There is no file to try the credentials on.") from None
        with suppress(RequestFailed, GranuleMissing):  # The download step says what is wrong with the file.
            link = Link(remote, self.token, self.policy)
            link.retrying(partial(link.get, {"Range": "bytes=0-0"}, lambda response, body: None))
            return "The archive accepts the token."
        raise NotChecked("The archive neither refused the token nor sent the file.")

    def search(self) -> str:
        if self.search_error:
            raise self.search_error
        return f"CMR lists {self.remote.name.filename}."

    def download(self) -> str:
        self.workers.call(identify, self.file)
        listed = f", with the listed {self.remote.checksum[0]} checksum" if self.remote.checksum else ""
        return f"The whole file is {self.file.stat().st_size / 1e6:.0f} MB{listed}."

    def ranges(self) -> str:
        (folder := self.scratch / "ranges").mkdir()
        link, extract = Link(self.remote, self.token, self.policy), folder / self.file.name
        remedy = "Scans notice this, and fetch whole files."
        try:
            fetch_extract(link, extract, BANDS[DEFAULT_RECIPE], self.workers)
        except Surprise as surprise:
            verdict = CloudtracksError if str(surprise) == DAMAGED else NotChecked
            raise verdict(f"No band was read by range, because {surprise}. {remedy}") from None
        if not self.workers.call(matches_whole, extract, self.file):
            raise CloudtracksError(f"What was read by range differs from the whole file. {remedy}")
        if not holds_bands(extract):
            raise NotChecked("The file says that it is dark, so no band was read by range.")
        sent = link.transfers
        return (
            f"The bands read by range ({sent.bytes / 1e6:.0f} MB, {sent.requests} requests) equal the file's."
        )

    def clouds(self, placed: bool) -> str:
        try:
            path = fetch(self.find(mod06.PRODUCT), self.scratch, self.token, self.policy)
        except GranuleMissing as error:
            raise NotChecked(f"{error} Only `cloudtracks clouds` needs it.") from None
        return self.workers.call(judge_clouds, path, self.file, placed)
