"""The speed baseline: one pass of IMPACT-Synth's network over a scan at its recipe's size, network time only.

That is a UNet++ on a ResNet-34 encoder with five slices in, here with random weights, in eager PyTorch.
"""

import torch
from segmentation_models_pytorch import UnetPlusPlus

from benchmarks.speed.case import Case, Work

SIZE = 512


def ten_slices(case: Case) -> Work:
    network = UnetPlusPlus("resnet34", encoder_weights=None, in_channels=5, classes=1).eval()
    slices = torch.randn(1, 5, SIZE, SIZE)
    run = torch.inference_mode()(network)
    run(slices)  # the first pass sets up its kernels
    return lambda: [run(slices) for _ in range(10)]
