"""Install uv into a folder, with any Python 3: python3 scripts/get_uv.py FOLDER"""

import subprocess
import sys
import tempfile
from importlib.util import find_spec
from pathlib import Path
from urllib.request import urlretrieve

with tempfile.TemporaryDirectory() as scratch:
    pip = [sys.executable, "-m", "pip"]
    if not find_spec("pip") and find_spec("ensurepip"):
        subprocess.check_call([sys.executable, "-m", "venv", scratch])
        pip[0] = str(Path(scratch) / "bin" / "python")
    elif not find_spec("pip"):  # Debian's python3 comes with neither.
        archive, _ = urlretrieve("https://bootstrap.pypa.io/pip/pip.pyz", str(Path(scratch) / "pip.pyz"))
        pip = [sys.executable, archive]
    subprocess.check_call([*pip, "install", "--quiet", "--upgrade", "--target", sys.argv[1], "uv"])
