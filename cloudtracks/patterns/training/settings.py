"""What to train: the presets, and the changes that a user may make to them."""

from itertools import cycle
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import Field

from cloudtracks.errors import CloudtracksError
from cloudtracks.patterns.folder import parse_size
from cloudtracks.patterns.masks import Shape
from cloudtracks.patterns.scenes import Picture
from cloudtracks.settings import Settings
from cloudtracks.training.settings import ENCODERS, Device

type Decoder = Literal["fpn", "unet", "light"]
type PseudoLabels = Literal["none", "train", "train+test"]

PAPER_ENCODERS = (
    "resnet34",
    "resnet50",
    "efficientnet-b0",
    "efficientnet-b1",
    "efficientnet-b2",
    "densenet121",
    "densenet169",
)


class MemberSettings(Settings):
    """One network and how it is trained. The defaults are the paper's recipe."""

    encoder: str
    decoder: Decoder = "fpn"
    picture: Picture = "grey"
    size: tuple[int, int] = (352, 544)
    pretrained: bool = True
    epochs: int = Field(default=50, gt=0)
    steps: int | None = Field(
        default=None, gt=0, description="Squeeze the whole schedule into this many steps."
    )
    batch_size: int = Field(default=16, ge=2)
    optimiser: Literal["rangerlars", "adamw"] = "rangerlars"
    learning_rate: float = Field(default=1e-3, gt=0, le=1)
    encoder_share: float = Field(default=1.0, description="The encoder's share of the learning rate.")
    frozen_share: float = Field(default=0.1, description="The share of the steps before the encoder learns.")
    frozen_stride: int = Field(default=0, description="The encoder's layers down to this stride never learn.")
    patience: int = Field(default=7, description="Stop after this many epochs with no gain. With 0, never.")
    loss: Literal["paper", "bce"] = "paper"
    augment: Literal["paper", "gentle", "flips"] = "paper"

    @property
    def name(self) -> str:
        return f"{self.decoder}-{self.encoder}"

    def follows(self, other: Self) -> bool:
        """Whether it can start from the other's weights, and keep its batch statistics."""
        return (self.name, self.size) == (other.name, other.size)


_LIGHT: dict[str, Any] = {
    "decoder": "light",
    "batch_size": 8,
    "optimiser": "adamw",
    "learning_rate": 2e-3,
    "encoder_share": 0.5,
    "frozen_share": 0,
    "frozen_stride": 8,
    "patience": 0,
    "loss": "bce",
    "augment": "gentle",
}
_SIZES = {"cpu": [(256, 384)], "paper": [(352, 544), (384, 576), (416, 640)]}
_PRESETS: dict[str, list[dict[str, Any]]] = {
    "cpu": [
        _LIGHT | {"encoder": "mobilenetv3", "epochs": 6, "frozen_stride": 4},
        _LIGHT | {"encoder": "efficientnet-b0", "epochs": 5},
        _LIGHT | {"encoder": "resnet18", "epochs": 3},
        _LIGHT | {"encoder": "mobilenetv3", "epochs": 4, "frozen_stride": 0},
    ],
    "paper": [{"encoder": encoder} for encoder in PAPER_ENCODERS],
}
# The teacher's answers still hold for a flipped image, but not for one that is shifted or sharpened.
_STUDENT: dict[str, Any] = _LIGHT | {"encoder": "mobilenetv3", "learning_rate": 6e-4, "augment": "flips"}
# One that starts from ImageNet has a member's epochs to make up.
_STUDENT_EPOCHS, _FRESH_STUDENT_EPOCHS = 3, {"cpu": 9, "paper": 30}
# The options that change the student as well as the members.
_SHARED = ("picture", "steps", "batch_size", "pretrained")


class PatternSettings(Settings):
    """The options of `cloudtracks patterns train`. What is left out comes from the preset.

    Attributes:
        data: A folder with train.csv, train_images/ and perhaps splits.csv.
        out: The folder for the bundle and its report. A rerun resumes from what it holds.
        preset: "cpu" trains small networks on two cores. "paper" is the paper's recipe, for a GPU.
        picture: "grey" is the picture that a scan can make. A "true-colour" model works only in `predict`.
        encoders: One network is trained for each, such as "resnet18" or "mobilenetv3".
        decoder: "fpn", "unet" or "light".
        sizes: Input widths and heights in pixels, in multiples of 32, such as "384x256". The networks take
            them in turn.
        epochs: Passes over the training set.
        steps: Train this many steps instead.
        batch_size: Images in a step.
        learning_rate: The peak learning rate.
        pretrained: Whether the encoders start from ImageNet's weights.
        pseudo_labels: "train" or "train+test" trains each network again, first on the ensemble's labels for
            those images. "none" does not.
        keep: Keep only this many networks: those that do best together.
        distil: Also write one small, fast model to distilled/ in `out`.
        test: Score the test split too. Do it once, at the end.
        mask_size: The width and height in pixels that the labels' runs are counted on, such as "2100x1400".
            By default it is worked out.
        seed: The first network's seed. The others count up from it.
        workers: How many networks are trained at once: by default one for each core, or one on a GPU.
        device: "cpu", "cuda", or "auto", which takes any GPU and refuses over 12 hours on a CPU.

    Example:
        ```python
        from cloudtracks.patterns.training.settings import PatternSettings

        trial = PatternSettings(data="kaggle", out="pattern-model", encoders=["mobilenetv3"], steps=200)
        ```
    """

    data: Path
    out: Path
    preset: Literal["cpu", "paper"] = "cpu"
    picture: Picture = "grey"
    encoders: tuple[str, ...] = ()
    decoder: Decoder | None = None
    sizes: tuple[str, ...] = ()
    epochs: int | None = Field(default=None, gt=0)
    steps: int | None = Field(default=None, gt=0)
    batch_size: int | None = Field(default=None, ge=2)
    learning_rate: float | None = Field(default=None, gt=0, le=1)
    pretrained: bool = True
    pseudo_labels: PseudoLabels | None = None
    keep: int | None = Field(default=None, gt=0)
    distil: bool = False
    test: bool = False
    mask_size: str | None = None
    seed: int = Field(default=0, ge=0)
    workers: int | None = Field(default=None, gt=0)
    device: Device = "auto"

    @property
    def relabel(self) -> PseudoLabels:
        return self.pseudo_labels or ("train" if self.preset == "paper" else "none")

    def members(self) -> list[MemberSettings]:
        preset = _PRESETS[self.preset]
        if unknown := [encoder for encoder in self.encoders if encoder not in ENCODERS]:
            raise CloudtracksError(f"There is no encoder '{unknown[0]}'. Use one of {', '.join(ENCODERS)}.")
        known = {member["encoder"]: member for member in reversed(preset)}
        chosen = [known.get(encoder, preset[1]) | {"encoder": encoder} for encoder in self.encoders] or preset
        changes = self._changes(*_SHARED, "decoder", "epochs", "learning_rate")
        if (wanted := max(len(self.sizes), self.keep or 0)) > len(chosen):
            option = "--keep" if wanted == self.keep else "--size"
            raise CloudtracksError(
                f"{option} asks for {wanted} networks, of {len(chosen)}. Give an --encoder for each."
            )
        sizes = [_input_size(size) for size in self.sizes] or _SIZES[self.preset]
        return [MemberSettings(**own | changes | {"size": size}) for own, size in zip(chosen, cycle(sizes))]

    def student(self) -> MemberSettings:
        members, changes = self.members(), self._changes(*_SHARED)
        student = MemberSettings(**_STUDENT | changes, size=members[0].size)
        epochs = _STUDENT_EPOCHS if any(map(student.follows, members)) else _FRESH_STUDENT_EPOCHS[self.preset]
        return student.model_copy(update={"epochs": epochs})

    def _changes(self, *names: str) -> dict[str, Any]:
        return self.model_dump(include=set(names), exclude_none=True)


def _input_size(text: str) -> Shape:
    size = parse_size(text)
    if any(side % 32 or not 64 <= side <= 2112 for side in size):
        raise CloudtracksError(f"The size {text} needs sides of 64 to 2112, in multiples of 32.")
    return size
