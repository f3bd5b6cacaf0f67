"""What a check reports: a verdict on each step, and a conclusion."""

import platform
import traceback
from collections.abc import Callable
from dataclasses import dataclass
from importlib.metadata import distributions
from pathlib import Path
from typing import Literal

from cloudtracks.errors import CloudtracksError

_PACKAGES = ("cloudtracks", "numpy", "onnxruntime", "onnxruntime-gpu", "pyhdf", "earthaccess", "torch")


@dataclass(frozen=True)
class Step:
    name: str
    status: Literal["ok", "failed", "not checked"]
    detail: str

    def __str__(self) -> str:
        return f"{self.status.replace('failed', 'FAILED'):<12} {self.name:<12} {self.detail}"


class NotChecked(Exception):
    """The step could not be judged, which is no evidence of a fault."""


def judge(name: str, test: Callable[[], str], *needs: Step) -> Step:
    """`test` says what it found, or raises. It is not run, and so not blamed, unless `needs` all passed."""
    if unmet := [step for step in needs if step.status != "ok"]:
        return Step(name, "not checked", f"It needs the {unmet[0].name} step to pass.")
    try:
        return Step(name, "ok", test())
    except NotChecked as reason:
        return Step(name, "not checked", str(reason))
    except CloudtracksError as error:
        return Step(name, "failed", str(error))
    except Exception as error:  # A library's own message may quote a signed address, so it is left out.
        frames = traceback.extract_tb(error.__traceback__)[-3:]
        where = " > ".join(f"{Path(frame.filename).name}:{frame.lineno}" for frame in frames)
        return Step(name, "failed", f"An unexpected {type(error).__name__} was raised at {where}.")


@dataclass(frozen=True, repr=False)
class CheckResult:
    """The `steps` in order, each with a `name`, a `status` and a `detail`."""

    steps: list[Step]

    def __repr__(self) -> str:
        return "\n".join([*map(str, self.steps), "", self.conclusion])

    @property
    def failed(self) -> list[str]:
        return [step.name for step in self.steps if step.status == "failed"]

    @property
    def conclusion(self) -> str:
        if not self.failed:
            unchecked = [step.name for step in self.steps if step.status != "ok"]
            return "The check passed" + (
                f", but could not judge: {', '.join(unchecked)}." if unchecked else "."
            )
        packages = ", ".join(f"{name} {d.version}" for name in _PACKAGES for d in distributions(name=name))
        return (
            f"The check failed at: {', '.join(self.failed)}.\n"
            "If its line gives no remedy, or the remedy does not help, send us all of this output "
            "in an issue. It holds no token, password or signed link.\n"
            f"Versions: {packages}, Python {platform.python_version()}, {platform.platform()}"
        )
