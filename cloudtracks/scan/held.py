"""Give a job that only adds patterns the record that the catalogue holds, so that its tracks stay."""

from dataclasses import replace
from functools import lru_cache, partial
from pathlib import Path

from pyarrow import compute

from cloudtracks.catalogue.layout import record_file
from cloudtracks.catalogue.records import read_columns
from cloudtracks.catalogue.schemas import RECORD
from cloudtracks.modis.names import PRODUCTS
from cloudtracks.scan.plan import Job


class HeldRecords:
    """Jobs come in time order, so one day of each platform is kept in memory."""

    def __init__(self, catalogue: Path) -> None:
        self._catalogue = catalogue
        self._read = lru_cache(len(PRODUCTS))(partial(read_columns, names=RECORD.names))

    def given_to(self, job: Job) -> Job:
        if not job.unmapped:
            return job
        day = self._read(record_file(self._catalogue, job.name.platform, job.name.start))
        return replace(job, held=day.filter(compute.equal(day["granule_id"], job.name.granule_id)))
