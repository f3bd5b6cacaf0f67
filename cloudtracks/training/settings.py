"""What to train and on what: the models, the CloudTracks paper's settings for them, and the data."""

from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import Field, PlainValidator, field_validator

from cloudtracks.errors import CloudtracksError
from cloudtracks.settings import Settings
from cloudtracks.storage.files import locate

type Device = Literal["auto", "cpu", "cuda"]
type Splitting = Literal["auto", "paper", "day"]
type Uncertain = Literal["drop", "ignore"]
type _Place = Annotated[Path, PlainValidator(lambda value: locate(str(value)))]
type Family = Literal["semantic", "instance", "tracer"]

# The timm weights on huggingface.co that each encoder starts from. The CloudTracks paper names the
# first nine, and the rest serve CPUs and cloud patterns.
ENCODERS = {
    "resnet18": "resnet18.a1_in1k",
    "resnet34": "resnet34.a1_in1k",
    "resnet50": "resnet50.a1_in1k",
    "resnet101": "resnet101.tv_in1k",
    "resnet152": "resnet152.tv_in1k",
    "resnext101": "resnext101_32x8d.tv_in1k",
    "densenet121": "densenet121.ra_in1k",
    "densenet161": "densenet161.tv_in1k",
    "efficientnet-b7": "tf_efficientnet_b7.aa_in1k",
    "efficientnet-b0": "efficientnet_b0.ra_in1k",
    "efficientnet-b1": "efficientnet_b1.ft_in1k",
    "efficientnet-b2": "efficientnet_b2.ra_in1k",
    "densenet169": "densenet169.tv_in1k",
    "mobilenetv3": "mobilenetv3_large_100.ra_in1k",
}
SWEEP = tuple((optimiser, rate) for optimiser in ("adam", "sgd") for rate in (1e-3, 1e-4, 1e-5))


def starting_weights(encoder: str, pretrained: bool) -> str:
    """What a bundle records as `started_from`, unless that is another bundle."""
    return f"ImageNet weights timm/{ENCODERS[encoder]}" if pretrained else "random weights"


class DeviceSettings(Settings):
    device: Device = "auto"


class ModelSettings(Settings):
    """One model and how it is trained. Make one with `named`."""

    name: str = Field(pattern=r"^\w[\w.-]*$")
    architecture: Literal["unet", "fpn", "deeplabv3", "solov2", "maskrcnn", "tracer"]
    encoder: str = ""
    pretrained: bool = Field(True, description="Start from ImageNet, or the tracer from the starter model.")
    optimiser: Literal["adam", "sgd", "soap"]
    learning_rate: float = Field(gt=0, le=1)
    anneal: bool = Field(
        False, description="Let the rate fall to nothing, and not follow the paper's schedule."
    )
    loss: Literal["jaccard", "bce", "jaccard+bce"] = Field("jaccard+bce", description="Semantic models only.")
    epochs: int = Field(gt=0)
    steps: int | None = Field(None, gt=0, description="Train this many steps, whatever `epochs` says.")
    batch_size: int = Field(2, gt=0)
    size: int = Field(ge=64, le=2048, multiple_of=32, description="Side of the input, or its short side.")
    zoom: int = Field(1, ge=1, le=4, description="The tracer enlarges images this many times.")
    threshold: float = Field(gt=0, lt=1, description="Contour level, or least score of a track.")
    tune: bool = Field(True, description="Let validation choose the threshold, and a sweep the optimiser.")

    @property
    def family(self) -> Family:
        if self.architecture == "tracer":
            return "tracer"
        return "instance" if self.architecture in _INSTANCE else "semantic"

    @property
    def fine_tunes(self) -> bool:
        """Whether it starts from the starter model."""
        return self.architecture == "tracer" and self.pretrained

    @classmethod
    def named(cls, name: str, **changes: Any) -> Self:
        """The settings of a model, by the name that `--model` takes.

        Args:
            name: "tracer", a preset such as "best-semantic", or ARCHITECTURE-ENCODER such as "fpn-resnet34".
            **changes: Fields to change, such as `epochs`, `steps`, `learning_rate` or `size` (in pixels).
                Those that are None are ignored.
        """
        model, preset = _PRESETS.get(name, (name, {}))
        architecture, _, encoder = model.partition("-")
        defaults: dict[str, Any]
        if model == "tracer":
            defaults = {
                "optimiser": "soap",
                "anneal": True,
                "learning_rate": 3e-4,
                "epochs": 30,
                "size": 256,
                "threshold": 0.45,
            }
        elif architecture in _INSTANCE and encoder in ("resnet18", "resnet50", "resnet101"):
            defaults = {
                "optimiser": "sgd",
                "learning_rate": 1e-3,
                "epochs": 36,
                "size": 800,
                "threshold": 0.2,
            }
        elif architecture in _SEMANTIC and encoder in ENCODERS:
            defaults = {
                "optimiser": "adam",
                "learning_rate": 1e-4,
                "epochs": 36,
                "size": 672,
                "threshold": 0.6,
            }
        else:
            raise CloudtracksError(
                f"There is no model '{name}'. Use tracer, {', '.join(_PRESETS)}; solov2- or maskrcnn- with "
                f"resnet18, resnet50 or resnet101; or unet-, fpn- or deeplabv3- with {', '.join(ENCODERS)}."
            )
        if model == "tracer" and changes.get("pretrained") is False:
            preset = _PRESETS["tracer-scratch"][1]
        given = {key: value for key, value in changes.items() if value is not None}
        return cls(name=name, architecture=architecture, encoder=encoder, **(defaults | preset | given))  # type: ignore[arg-type]


_SEMANTIC, _INSTANCE = ("unet", "fpn", "deeplabv3"), ("solov2", "maskrcnn")
_PRESETS: dict[str, tuple[str, dict[str, Any]]] = {
    "tracer-scratch": ("tracer", {"pretrained": False, "learning_rate": 4e-3}),
    "watson-parris": ("unet-resnet152", {"learning_rate": 1e-2, "threshold": 0.8, "tune": False}),
    "best-semantic": ("unet-efficientnet-b7", {}),
    "best-instance": ("solov2-resnet101", {}),
}


class DataSettings(Settings):
    """The labelled images to learn from, and where the results go. Training and the benchmark share these.

    Attributes:
        out: The folder to write. A rerun resumes from what it holds.
        data: A folder or a zip of labelme files and their images.
        split: How images are divided 70/20/10. "auto" keeps the data's own splits, and otherwise groups by
            day. "paper" keeps them too, and otherwise deals half images at random. "day" ignores them.
        labels: The labels that mean a track, besides "shiptrack".
        uncertain: Whether tracks labelled uncertain count as background ("drop") or not at all ("ignore").
        unlabelled_empty: Whether an image with no label file has no tracks. By default it is left out,
            unless the data came from Zenodo.
        recipe: The composite recipe that made the images. By default it is worked out.
        device: "cpu", "cuda", or "auto", which takes any GPU and refuses over 12 hours on a CPU.
    """

    out: Path
    data: Path | None = None
    split: Splitting = "auto"
    labels: tuple[str, ...] = ()
    uncertain: Uncertain = "drop"
    unlabelled_empty: bool | None = None
    recipe: str | None = None
    device: Device = "auto"

    @field_validator("out", "data")
    @classmethod
    def _absolute(cls, path: Path | None) -> Path | None:
        return path and path.expanduser().absolute()


class TrainSettings(DataSettings):
    """The options of `cloudtracks train`: those of `DataSettings`, and these.

    Attributes:
        data: A folder or a zip of labelme files and their images.
        model: The model and its training, from `ModelSettings.named`. The default fine-tunes the starter.
        seed: The same seed, data and machine give the same weights.
    """

    data: Path
    model: ModelSettings = ModelSettings.named("tracer")
    seed: int = Field(default=0, ge=0, lt=1 << 32)


class AdaptSettings(Settings):
    """The options of `cloudtracks train --catalogue`.

    Attributes:
        catalogue: The catalogue whose model is adapted to its own scenes: a folder or an s3:// address.
        out: The bundle to write. A rerun resumes from what it holds.
        composites: The catalogue's store, if that is kept elsewhere.
        scenes: The most scenes to use, of which a third are held out. The rest take 13 MB of memory each.
        steps: Training steps, of eight crops each.
        seed: It chooses the scenes, the held-out days and the planted tracks.
        device: "cpu", "cuda", or "auto", which takes any GPU and refuses over 12 hours on a CPU.
    """

    catalogue: _Place
    out: Path
    composites: _Place | None = None
    scenes: int = Field(default=90, ge=5, le=2000)
    steps: int = Field(default=300, gt=0)
    seed: int = Field(default=0, ge=0, lt=1 << 32)
    device: Device = "auto"

    @field_validator("out")
    @classmethod
    def _absolute(cls, path: Path) -> Path:
        return path.expanduser().absolute()
