"""Options that the training commands share."""

from typing import Annotated

from typer import Option

Labels = Annotated[
    list[str] | None,
    Option("--label", metavar="NAME", help="A label that means a track; repeatable. Default: shiptrack."),
]
Split = Annotated[
    str | None,
    Option(metavar="auto|paper|day", help="The data's own splits, else by day (auto) or by half (paper)."),
]
Uncertain = Annotated[
    str | None, Option(metavar="drop|ignore", help="Uncertain tracks are background (default), or ignored.")
]
UnlabelledEmpty = Annotated[
    bool | None, Option(help="Whether an image with no label file has no tracks. Default: only from Zenodo.")
]
Recipe = Annotated[str | None, Option(metavar="NAME", help="The images' recipe. Default: find out.")]
Device = Annotated[
    str | None,
    Option(metavar="auto|cpu|cuda", help="auto takes a GPU if there is one, and refuses days on a CPU."),
]
Epochs = Annotated[int | None, Option(metavar="N", help="Passes over the training set.")]
Steps = Annotated[int | None, Option(metavar="N", help="Train this many steps instead.")]
Pretrained = Annotated[
    bool | None, Option(help="Start from ImageNet or the starter model (default), or not.")
]
