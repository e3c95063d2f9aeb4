"""One step of any method: its phases' updates, the learning rate, and the averaged generator."""

import copy
from typing import Any

import numpy as np
import torch
from lightning_fabric import Fabric
from torch import nn
from torch.optim import Optimizer

from cbct2ct.train.settings import Optimiser, Settings
from cbct2ct.train.trainable import Trainable


class Diverged(Exception):
    pass


class Learner:
    def __init__(self, fabric: Fabric, method: Trainable, settings: Settings, steps: int) -> None:
        self.fabric, self.method, self.settings, self.steps = fabric, method.to(fabric.device), settings, steps
        self.updates = []
        for phase in method.phases():
            parameters = [parameter for network in phase.networks for parameter in network.parameters()]
            self.updates.append((phase.losses, parameters, _optimizers(parameters, settings.optimiser)))
        self.average = copy.deepcopy(method.generator).eval()  # steadier than the last weights alone

    def step(self, number: int, arrays: Any) -> dict[str, float]:
        """Counts from 1. Returns the loss terms."""
        # Seeded afresh, so that a resumed run draws the same numbers.
        key = [self.settings.seed, number, self.fabric.global_rank]
        torch.manual_seed(int(np.random.SeedSequence(key).generate_state(1)[0]))
        batch, optimiser = self.on_device(arrays), self.settings.optimiser
        terms: dict[str, torch.Tensor] = {}
        for losses, parameters, optimizers in self.updates:
            with self.fabric.autocast():
                phase_terms = losses(batch)
            self.method.zero_grad()
            total = torch.stack(list(phase_terms.values())).sum()
            # Before going back through it: torch crashes on a warp by NaN.
            if not torch.as_tensor(self.fabric.all_reduce(total.detach().clone())).isfinite():
                raise Diverged("its loss is no longer a finite number")
            total.backward(inputs=parameters)
            self._share_gradients(parameters)
            if not nn.utils.clip_grad_norm_(parameters, optimiser.gradient_limit or torch.inf).isfinite():
                raise Diverged("its gradients are no longer finite numbers")
            for optimizer in optimizers:
                optimizer.param_groups[0]["lr"] = optimizer.defaults["lr"] * rate_share(number, self.steps, optimiser)
                optimizer.step()
            terms |= phase_terms
        share = min(1.0, max(1 / max(optimiser.average_steps, 1), 10 / (number + 9)))
        for averaged, current in zip(self.average.parameters(), self.method.generator.parameters(), strict=True):
            averaged.data.lerp_(current.data, share)
        for kept, statistic in zip(self.average.buffers(), self.method.generator.buffers(), strict=True):
            kept.copy_(statistic)
        return {name: term.item() for name, term in terms.items()}

    def on_device(self, arrays: Any) -> Any:
        if isinstance(arrays, np.ndarray):
            return torch.from_numpy(arrays).to(self.fabric.device)
        return type(arrays)(*map(self.on_device, arrays))

    @property
    def parts(self) -> list[Any]:
        """All that has a state to store."""
        return [self.method, self.average, *(optimizer for *_, optimizers in self.updates for optimizer in optimizers)]

    def _share_gradients(self, parameters: list[nn.Parameter]) -> None:
        """By hand, since DistributedDataParallel expects each network to run once a step, and a cycle runs it twice."""
        if self.fabric.world_size > 1:
            gradients = [parameter.grad for parameter in parameters if parameter.grad is not None]
            mean = self.fabric.all_reduce(torch.cat([gradient.flatten() for gradient in gradients]))
            assert isinstance(mean, torch.Tensor)
            for gradient, shared in zip(gradients, mean.split([each.numel() for each in gradients]), strict=True):
                gradient.copy_(shared.view(gradient.shape))


def rate_share(step: int, steps: int, optimiser: Optimiser) -> float:
    """A warm-up, a plateau, then a straight line to zero."""
    warm_up, decay = min(optimiser.warm_up_steps, steps / 10), optimiser.decay_share * steps
    return min(1.0, step / max(warm_up, 1), (steps + 1 - step) / max(decay, 1))


def _optimizers(parameters: list[nn.Parameter], settings: Optimiser) -> list[Optimizer]:
    rate, decay = settings.learning_rate, settings.weight_decay
    matrices = [parameter for parameter in parameters if parameter.ndim == 2]
    if settings.kind == "adam" or not matrices:
        decay, decoupled = decay * (settings.kind == "adam"), not settings.coupled_decay
        return [
            torch.optim.Adam(parameters, rate, settings.betas, weight_decay=decay, decoupled_weight_decay=decoupled)
        ]
    others = [parameter for parameter in parameters if parameter.ndim != 2]
    muon = torch.optim.Muon(matrices, rate, weight_decay=decay, adjust_lr_fn="match_rms_adamw")
    return [muon, torch.optim.Adam(others, rate / 2, settings.betas)]
