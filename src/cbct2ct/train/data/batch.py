"""What a training step is given."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from typing import Any, NamedTuple, Protocol, TypeVar

import numpy as np

from cbct2ct.model.recipe import Recipe

T = TypeVar("T")
AIR_WEIGHT = np.float32(0.4)
MOST_PLAIN_WEIGHT = 2.0  # more marks a faint lesion, which simulation has put there


class Batch(NamedTuple):
    """Arrays or tensors [sample, channel, row, column], relative to water; all but `inputs` on the fine grid."""

    inputs: Any
    cbct: Any
    ct: Any  # of another scan altogether, in unpaired training
    weight: Any  # of each pixel in the loss; 0 outside the field


class Data(Protocol):
    slices: int  # in an epoch
    has_truth: bool  # whether the validation batches' CT is of the same anatomy

    def batches(self, done: int, rank: int, ranks: int) -> Iterator[Any]:
        """Without end, for one of the processes, from the step after `done`."""

    def validation(self) -> Iterable[Any]: ...


def mirrored(sample: Batch, rng: np.random.Generator) -> Batch:
    down, across = rng.choice([1, -1], p=[0.75, 0.25]), rng.choice([1, -1])  # fewer patients lie prone
    return Batch(*(array[..., ::down, ::across] for array in sample))


def collate(samples: list[Batch], recipe: Recipe) -> Batch:
    """Samples of unlike size are padded or trimmed to a usual one: padding all to the largest wastes a third."""
    fine = samples[0].cbct.shape[-1] // samples[0].inputs.shape[-1]
    shapes = np.array([sample.inputs.shape[1:] for sample in samples]) / recipe.size_multiple
    usual = np.rint(np.percentile(shapes, 60, axis=0)) if np.ptp(shapes, axis=0).any() else np.ceil(shapes[0])
    rows, columns = np.maximum(usual.astype(int), 1) * recipe.size_multiple
    inputs, planes = [], np.zeros((3, len(samples), 1, fine * rows, fine * columns), np.float32)
    for place, sample in enumerate(samples):
        top, left = np.maximum(np.subtract(sample.inputs.shape[1:], (rows, columns)), 0) // 2
        inputs.append(recipe.pad(sample.inputs[:, top : top + rows, left : left + columns], (rows, columns)))
        for kind, plane in enumerate(sample[1:]):
            part = plane[:, fine * top : fine * (top + rows), fine * left : fine * (left + columns)]
            planes[kind, place, :, : part.shape[1], : part.shape[2]] = part
    return Batch(np.stack(inputs), *planes)


def ahead(tasks: Iterator[Callable[[], T]], depth: int) -> Iterator[T]:
    """The tasks' results in order, worked out by threads before they are asked for."""
    pool = ThreadPoolExecutor(min(max((os.cpu_count() or 1) - 1, 1), 8))
    try:
        pending = deque(map(pool.submit, islice(tasks, depth)))
        while pending:
            pending.extend(map(pool.submit, islice(tasks, 1)))
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)
