"""The parts that all CBCT-to-CT methods share."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from cbct2ct.image.picture import captioned, grey, png
from cbct2ct.image.units import to_hu
from cbct2ct.train import losses
from cbct2ct.train.data.batch import Batch
from cbct2ct.train.networks.generator import Generator, to_unit
from cbct2ct.train.networks.regnet import RegNet, warp
from cbct2ct.train.settings import Settings
from cbct2ct.train.trainable import Phase, Score, Terms, Trainable


class Method(Trainable):
    error_name = "validation_mae_hu"

    def __init__(self, generator: Generator, settings: Settings) -> None:
        super().__init__()
        self.generator: Generator = generator  # CBCT to CT: the only network that is exported
        self.settings, self.weights = settings, settings.weights
        self.regnet = RegNet(settings.regnet.widths, settings.regnet.pooling) if self.weights.registration else None
        self.critics: Any = nn.ModuleList()  # of Critic

    def generator_losses(self, batch: Any) -> Terms:
        raise NotImplementedError

    def phases(self) -> list[Phase]:
        learners = [network for network in self.children() if network is not self.critics]
        return [Phase(self.generator_losses, learners), *(Phase(critic.losses, [critic]) for critic in self.critics)]

    def score(self, generator: nn.Module, batches: Iterable[Batch]) -> Score:
        """The MAE in the body, and a picture of the slice with the most of it."""
        sums, shown, most = torch.zeros(3), [], -1
        for batch in batches:
            sct, body = synthesize(generator, batch), (batch.ct > 0.6) & (batch.weight > 0)
            sums += torch.stack(
                [((each - batch.ct).abs() * body).sum() for each in (sct, batch.cbct)] + [body.sum()]
            ).cpu()
            if (area := int(body[0].sum())) > most:
                shown, most = [each[0, 0].cpu().numpy() for each in (batch.cbct, sct, batch.ct)], area
        captions = ("CBCT", "sCT", "Target")[: 2 if np.array_equal(shown[0], shown[2]) else 3]
        row = [captioned(grey(to_hu(plane), (-400, 400)), text) for plane, text in zip(shown, captions, strict=False)]
        error, untouched = (1000 * sums[:2] / sums[2].clamp(min=1)).tolist()
        return Score(error, untouched, png([row]))

    def unit(self, attenuation: Tensor) -> Tensor:
        return to_unit(attenuation, self.settings.recipe.window_hu)

    def supervision(self, sct: Tensor, batch: Batch) -> Terms:
        """Against the CT of the same patient: as it lies, and through RegNet."""
        sct, ct, terms = self.unit(sct), self.unit(batch.ct), {}
        if self.weights.l1:
            terms["l1"] = self.weights.l1 * losses.l1(sct, ct, batch.weight)
        if self.weights.lesions:
            terms["lesions"] = self.weights.lesions * losses.lesion_contrast(sct, ct, batch.weight, around_px=16)
        if self.regnet is not None:
            displacement = self.regnet(sct, ct)
            terms["registration"] = self.weights.registration * losses.l1(warp(sct, displacement), ct, batch.weight)
            terms["smoothness"] = self.weights.smoothness * losses.smoothness(displacement)
        return terms


def corrected(image: Tensor, gain_and_offset: Tensor) -> Tensor:
    """`cbct2ct.model.frames.Resized.correct`, with gradients."""
    gain, offset = functional.interpolate(gain_and_offset, image.shape[2:], mode="bilinear").split(1, dim=1)
    return gain * image + offset


def synthesize(generator: Callable[[Tensor], Tensor], batch: Batch) -> Tensor:
    """The sCT on the fine grid. As at conversion, outside the field there is only what the CBCT has: air."""
    sct = corrected(batch.cbct, generator(batch.inputs))
    return torch.where(batch.weight > 0, sct, batch.cbct)
