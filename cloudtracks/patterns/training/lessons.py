"""What a run learns from at each step: the labels, an ensemble's pseudo-labels, or its probabilities."""

from collections.abc import Sequence
from math import ceil
from typing import Any

import cv2
import numpy as np

from cloudtracks.errors import CloudtracksError
from cloudtracks.patterns.maps import Maps
from cloudtracks.patterns.scenes import resized
from cloudtracks.patterns.training.augment import AUGMENTATIONS
from cloudtracks.patterns.training.dataset import Dataset
from cloudtracks.patterns.training.runs import FOLDS, Run, ensemble_maps
from cloudtracks.training.loop import in_epochs

# The paper's five epochs of fifty.
_PSEUDO_SHARE = 0.1


class Lessons:
    def __init__(self, run: Run, dataset: Dataset) -> None:
        self._run, self._dataset, member = run, dataset, run.member
        self.labelled, self.held_out = (
            _fold(dataset, run.fold) if member.patience else (dataset.part("train"), [])
        )
        self._taught: dict[int, Maps] = {}
        if teacher := run.teacher:
            for part in teacher.parts:
                maps = ensemble_maps([run.work / name for name in teacher.runs], part)
                self._taught |= {
                    n: Maps(maps.cover[i], maps.presence[i]) for i, n in enumerate(dataset.part(part))
                }
        self._relabelled = sorted(set(self._taught) - set(self.held_out))
        self.steps = member.steps or ceil(member.epochs * len(self.labelled) / member.batch_size)
        share = {"pseudo-labels": _PSEUDO_SHARE, "distillation": 1}[teacher.use] if teacher else 0
        self.taught_steps = ceil(share * self.steps)
        # A random encoder has nothing to protect.
        self.frozen_steps = round(member.frozen_share * self.steps) if member.pretrained else 0
        # Dropout and a small batch's statistics are noise that keeps a student from matching its teacher.
        # One that starts from nothing needs them at first.
        self.noisy_steps = self.steps
        if teacher and teacher.use == "distillation":
            self.noisy_steps = 0 if run.start else self.steps // 2

    def batch(self, rng: np.random.Generator, step: int) -> Sequence[Any]:
        """Images, targets in 255ths, the patterns' presence; whether the encoder is frozen; whether noisy."""
        member, taught = self._run.member, step <= self.taught_steps
        change, rows = AUGMENTATIONS[member.augment], []
        for number in in_epochs(
            self._relabelled if taught else self.labelled, member.batch_size, step, self._run.seed
        ):
            target, presence = self._target(number, taught)
            image, target = change(
                rng, np.asarray(self._dataset.images[number]), resized(target, member.size)
            )
            if presence is None:  # after the warp, which may have moved a pattern out of the image
                presence = np.array(cv2.sumElems(target)) > 0
            rows.append((image, target, presence.astype(np.float32)))
        return [*map(np.stack, zip(*rows, strict=True)), step <= self.frozen_steps, step <= self.noisy_steps]

    def _target(self, number: int, taught: bool) -> tuple[np.ndarray, np.ndarray | None]:
        teacher = self._run.teacher
        if not (teacher and taught):
            masks = self._dataset.truth(number)
        elif teacher.use == "pseudo-labels":
            masks = teacher.cutoffs.masks(self._taught[number], self._dataset.observed(number))
        else:
            return np.rint(255 * self._taught[number].cover).astype(np.uint8), self._taught[number].presence
        return cv2.merge(list(masks.view(np.uint8) * np.uint8(255))), None


def _fold(dataset: Dataset, fold: int) -> tuple[list[int], list[int]]:
    """Four fifths of the training set's groups to learn from, and one fifth to stop by."""
    numbers = np.array(dataset.part("train"))
    names, group = np.unique(dataset.groups(numbers.tolist()), return_inverse=True)
    if len(names) < FOLDS:
        raise CloudtracksError(f"Early stopping needs {FOLDS} or more groups of training images.")
    held = np.random.default_rng(0).permutation(len(names))[group] % FOLDS == fold
    return numbers[~held].tolist(), numbers[held].tolist()
