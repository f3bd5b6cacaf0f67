"""Masks, and Kaggle's run-length code for them.

Runs go down the columns. In memory they are edges: where each starts and stops, counted from 0.
"""

import re

import cv2
import numpy as np

type Shape = tuple[int, int]

PATTERNS = ("Fish", "Flower", "Gravel", "Sugar")
# Rows and columns of a submission's masks, on which every score is taken, and of Kaggle's labels.
SHAPE: Shape = (350, 525)
KAGGLE_SHAPE: Shape = (1400, 2100)

_BLANKS = ("", "nan", "na", "null", "none", "-1")
_DIGITS = re.compile(r"[0-9\s]+", re.ASCII)


def parse_runs(text: str) -> np.ndarray:
    """The edges in "start length start length ...". A ValueError says what is wrong."""
    if len(text := text.strip()) < 5 and text.lower() in _BLANKS:
        return np.zeros(0, np.int32)
    if not _DIGITS.fullmatch(text):
        word = next((word for word in text.split() if not _DIGITS.fullmatch(word)), text)
        raise ValueError(f"{word[:20]!r} is not a positive whole number")
    numbers = np.fromstring(text, np.int64, sep=" ")
    if len(numbers) % 2:
        raise ValueError("the last run has a start but no length")
    if numbers.min() < 1:
        raise ValueError("it holds a 0, but starts and lengths count from 1")
    if numbers.max() >= 1 << 30:
        raise ValueError("a number is larger than any image")
    numbers[::2] -= 1
    numbers[1::2] += numbers[::2]
    if len(back := np.flatnonzero(np.diff(numbers) < 0)):
        raise ValueError(f"the run at {numbers[back[0] + 1] + 1} starts before the one before it ends")
    return numbers.astype(np.int32)


def format_runs(edges: np.ndarray) -> str:
    starts, stops = edges.reshape(-1, 2).T
    return " ".join(map(str, np.column_stack([starts + 1, stops - starts]).ravel().tolist()))


def encode(mask: np.ndarray) -> np.ndarray:
    columns = cv2.transpose(mask.view(np.uint8)).ravel().view(bool)
    return np.flatnonzero(np.diff(columns, prepend=False, append=False)).astype(np.int32)


def decode(edges: np.ndarray, shape: Shape = SHAPE) -> np.ndarray:
    """The mask of runs over an image of `shape`, always at the size of a submission."""
    lengths = np.diff(edges, prepend=0, append=shape[0] * shape[1])
    columns = np.repeat((np.arange(len(lengths)) % 2).astype(np.uint8), lengths).reshape(shape[::-1])
    if shape != SHAPE:
        columns = cv2.resize(columns, SHAPE, interpolation=cv2.INTER_NEAREST_EXACT)
    return cv2.transpose(columns).view(bool)


def dice(overlap: np.ndarray, found: np.ndarray, true: np.ndarray) -> np.ndarray:
    """From pixel counts. Two empty masks score 1."""
    total = found + true
    return np.where(total > 0, 2 * overlap / np.maximum(total, 1), 1.0)


def dice_of(found: np.ndarray, true: np.ndarray) -> np.ndarray:
    """The score of each pair in two stacks of masks."""
    counts = [[np.count_nonzero(mask) for mask in stack] for stack in (found & true, found, true)]
    return dice(*np.array(counts))
