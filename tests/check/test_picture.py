import re
import subprocess
import sys

import pytest

from cloudtracks.check import known
from cloudtracks.check.steps import STEPS, judge_picture
from tests import oregon
from tests.check.cases import FAULTY, SOUND

QUICK = ("mirrored lower half", "turned", "red and green swapped", "1 degree west")
# The steps that cannot be judged once this one has failed.
UNJUDGED = {"orientation": STEPS[1:], "recipe": ("tracks",), "geolocation": ("tracks",), "tracks": ()}


def each(cases):
    """Each takes several seconds, so a brief run tries a third of them."""
    return [
        pytest.param(
            case, marks=[] if case in QUICK else [pytest.mark.slow, *[pytest.mark.long] * bool(n % 3)]
        )
        for n, case in enumerate(cases)
    ]


@pytest.mark.parametrize("case", each(SOUND))
def test_the_real_scene_passes(top, tmp_path, case):
    steps = judge_picture(SOUND[case](top).write(tmp_path, compress=False))
    assert [(step.name, step.status) for step in steps] == [(name, "ok") for name in STEPS], steps
    km = int(re.search(r"(\d+) km", steps[2].detail)[1])
    assert 30 <= km <= 45 if "rough" in case else km <= 6
    assert int(re.search(r"finds (\d+) of 10", steps[3].detail)[1]) >= 8


@pytest.mark.parametrize("case", each(FAULTY))
@pytest.mark.slow
def test_a_fault_fails_its_own_step_and_no_other(top, tmp_path, case):
    blamed, words, build = FAULTY[case]
    steps = judge_picture(build(top).write(tmp_path, compress=False))
    expected = (
        dict.fromkeys(STEPS, "ok") | dict.fromkeys(UNJUDGED[blamed], "not checked") | {blamed: "failed"}
    )
    assert {step.name: step.status for step in steps} == expected, steps
    assert words in steps[STEPS.index(blamed)].detail


def test_the_committed_numbers_are_those_that_the_script_derives(real_data):
    command = [sys.executable, "scripts/derive_check.py", real_data / oregon.PICTURE]
    assert subprocess.check_output(command, text=True) == known.DERIVED_FILE.read_text()


@pytest.mark.slow
def test_a_faulty_scan_is_told_but_does_not_fail(top, tmp_path):
    granule = oregon.granule_showing(top)
    granule.counts["31"][600:610] += 400
    tracks = judge_picture(granule.write(tmp_path, compress=False))[-1]
    assert tracks.status == "ok" and "scans left out as faulty: 1)" in tracks.detail
