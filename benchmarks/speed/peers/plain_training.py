"""One step of the training baseline, on a slice of about as many pixels as our own network sees."""

import torch

from benchmarks.pix2pix import Pix2Pix
from benchmarks.speed.case import Case, Work

SIZE = 256


def one_slice(case: Case) -> Work:
    model, (cbct, ct) = Pix2Pix(), torch.rand(2, 1, 1, SIZE, SIZE)
    model.step(cbct, ct)  # the first step sets up its kernels
    return lambda: model.step(cbct, ct)
