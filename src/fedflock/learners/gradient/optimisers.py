"""A site's optimiser for one round, over a replica's flat vectors. It starts afresh each round."""

from typing import Literal

import torch
from torch.optim.adam import adam
from torch.optim.sgd import sgd

from fedflock.learners.gradient.replica import Replica

Name = Literal["muon", "adamw", "adam", "sgd"]

_NEWTON_SCHULZ = (3.4445, -4.775, 2.0315)
_NEWTON_SCHULZ_STEPS = 3


class Optimiser:
    """Weight decay spares biases and scales. Under `adam` and `sgd` it is an L2 penalty."""

    def __init__(
        self, replica: Replica, name: Name, momentum: float, decay: float, dtype: torch.dtype
    ) -> None:
        self._replica, self._name, self._momentum, self._decay = replica, name, momentum, decay
        self._dtype = dtype
        self._velocity = torch.zeros_like(replica.weights)
        if name != "sgd":
            self._squares = torch.zeros_like(replica.weights)
            self._steps = torch.zeros((), device=replica.device)

    def step(self, rate: float) -> None:
        weights, gradients = self._replica.weights, self._replica.gradients
        decayed = slice(self._replica.scales_start)
        if self._name in ("muon", "adamw"):
            weights[decayed].mul_(1 - rate * self._decay)
        elif self._decay:
            gradients[decayed].add_(weights[decayed], alpha=self._decay)
        if self._name == "sgd":
            sgd(
                [weights],
                [gradients],
                [self._velocity],
                foreach=False,
                lr=rate,
                momentum=self._momentum,
                weight_decay=0,
                dampening=0,
                nesterov=False,
                maximize=False,
            )
            return
        rest = slice(self._muon(rate) if self._name == "muon" else 0, None)
        adam(
            [weights[rest]],
            [gradients[rest]],
            [self._velocity[rest]],
            [self._squares[rest]],
            [],
            [self._steps],
            fused=True,
            lr=rate,
            beta1=self._momentum,
            beta2=0.999,
            eps=1e-7,
            weight_decay=0,
            amsgrad=False,
            maximize=False,
        )

    def _muon(self, rate: float) -> int:
        """Step the hidden matrices along their orthogonalised momentum (Jordan et al. 2024).

        PyTorch's own Muon always computes in bfloat16, which many processors only emulate.
        """
        end = self._replica.matrices_end
        gradients = self._replica.gradients[:end]
        velocity = self._velocity[:end].lerp_(gradients, 1 - self._momentum)
        directions = gradients.lerp(velocity, self._momentum).to(self._dtype)
        start = 0
        for rows, size in self._replica.matrix_rows:
            span = slice(start, start := start + size)
            direction = _orthogonalise(directions[span].view(rows, -1))
            # Scaled to the size of Adam's steps, so that one rate serves both (Liu et al. 2025).
            scale = 0.2 * max(direction.shape) ** 0.5
            self._replica.weights[span].view(rows, -1).add_(direction, alpha=-rate * scale)
        return end


def _orthogonalise(matrix: torch.Tensor) -> torch.Tensor:
    if matrix.shape[0] > matrix.shape[1]:
        return _orthogonalise(matrix.T).T
    a, b, c = _NEWTON_SCHULZ
    matrix = matrix / (matrix.norm() + 1e-7)
    for _ in range(_NEWTON_SCHULZ_STEPS):
        gram = matrix @ matrix.T
        matrix = torch.addmm(matrix, torch.addmm(gram, gram, gram, beta=b, alpha=c), matrix, beta=a)
    return matrix
