"""The loss terms, unweighted. Images are in -1...1; numbers in brackets are paper 1's equations."""

import torch
from torch import Tensor
from torch.nn import functional

from cbct2ct.train.data.batch import MOST_PLAIN_WEIGHT


def l1(image: Tensor, target: Tensor, weight: Tensor | None = None) -> Tensor:
    """(1), (4), (6), (8), (9), and paper 2's cycle and identity losses."""
    error = (image - target).abs()
    return error.mean() if weight is None else (error * weight).sum() / weight.sum().clamp(min=1)


def smoothness(displacement: Tensor) -> Tensor:
    """(2): the mean squared difference between neighbours, down plus across."""
    return displacement.diff(dim=2).square().mean() + displacement.diff(dim=3).square().mean()


def discrimination(on_real: Tensor, on_synthetic: Tensor) -> Tensor:
    """(3)"""
    return (1 - on_real.float()).square().mean() + on_synthetic.float().square().mean()


def deception(on_synthetic: Tensor) -> Tensor:
    """(4)"""
    return (1 - on_synthetic.float()).square().mean()


def latent_size(code: Tensor) -> Tensor:
    """(9)"""
    return code.float().square().mean()


def structure(
    source: Tensor, synthetic: Tensor, blur_px: float = 1.0, noise: float = 0.02, window_px: int = 9
) -> Tensor:
    """Paper 2's: one minus the local normalised cross-correlation, after smoothing and added noise.

    Where there is no structure the noise dominates, so the term has nothing to hold on to there.
    """
    with torch.autocast(source.device.type, enabled=False):
        smooth = _blur(torch.cat([source, synthetic], 1), blur_px)
        a, b = (smooth + noise * torch.randn_like(smooth)).split(1, dim=1)
        box = source.new_full((window_px,), 1 / window_px)
        mean_a, mean_b, aa, bb, ab = _filter(torch.cat([a, b, a * a, b * b, a * b], 1), box).unbind(1)
        spread = ((aa - mean_a**2).clamp(min=0) * (bb - mean_b**2).clamp(min=0) + 1e-10).sqrt()
        return 1 - ((ab - mean_a * mean_b) / spread).mean()


def _blur(image: Tensor, sigma_px: float) -> Tensor:
    reach = round(3 * sigma_px)
    kernel = (-0.5 * (torch.arange(-reach, reach + 1, device=image.device) / sigma_px) ** 2).exp()
    return _filter(image, kernel / kernel.sum())


def _filter(images: Tensor, kernel: Tensor) -> Tensor:
    """Down and across, keeping only the pixels whose window is whole."""
    channels = images.shape[1]
    for shape in ((-1, 1), (1, -1)):
        images = functional.conv2d(images, kernel.view(1, 1, *shape).repeat(channels, 1, 1, 1), groups=channels)
    return images


def lesion_contrast(image: Tensor, target: Tensor, weight: Tensor, around_px: int) -> Tensor:
    """The error in faint lesions, less that around them. Under L1 alone, a model gains by wiping them out."""
    error, lesions = image - target, (weight - MOST_PLAIN_WEIGHT).clamp(min=0)
    around = functional.avg_pool2d(error, around_px)
    return l1(error, functional.interpolate(around, error.shape[2:], mode="bilinear"), lesions)
