"""What `import cloudtracks` offers."""

import subprocess
import sys

import pytest

import cloudtracks


def test_importing_it_loads_no_library():
    code = "import sys, cloudtracks; print(sorted({'numpy', 'pyarrow', 'pydantic'} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "[]\n"


def test_it_offers_just_what_it_lists():
    assert (
        sorted([*cloudtracks._HOMES, *cloudtracks._MODULES])
        == sorted(cloudtracks.__all__)
        == dir(cloudtracks)
    )
    assert all(getattr(cloudtracks, name).__doc__ for name in cloudtracks.__all__)
    with pytest.raises(AttributeError, match="no attribute 'rate'"):
        _ = cloudtracks.rate
