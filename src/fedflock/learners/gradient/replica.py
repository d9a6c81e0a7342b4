"""A network whose weights and gradients each lie in one flat vector, as they travel."""

import ctypes
import platform
import threading
from functools import cache

import numpy as np
import torch
from torch import nn

from fedflock.arrays import Arrays, Floats
from fedflock.learners.gradient.blueprint import Blueprint, SeededDropout

_PER_THREAD = threading.local()


class Replica:
    """The vector holds hidden matrices, then the first and last layers, then biases and scales."""

    def __init__(self, model: nn.Module, device: str = "cpu") -> None:
        self.model = model.to(device)
        self.device = torch.device(device)
        first, *hidden, last = [p for p in model.parameters() if p.dim() > 1]
        # Depthwise filters and position tables are not matrices in any useful sense.
        matrices = [p for p in hidden if p.dim() in (2, 4) and min(p.shape[:2]) > 1]
        in_matrices = set(map(id, matrices))
        outer = [p for p in (first, *hidden, last) if id(p) not in in_matrices]
        scales = [p for p in model.parameters() if p.dim() <= 1]
        sizes = [sum(p.numel() for p in group) for group in (matrices, outer, scales)]
        self.weights = torch.empty(sum(sizes), device=device)
        self.gradients = torch.zeros_like(self.weights)
        self.matrix_rows = [(len(p), p.numel()) for p in matrices]
        self.matrices_end, self.scales_start = sizes[0], sizes[0] + sizes[1]
        start = 0
        for parameter in (*matrices, *outer, *scales):
            span = slice(start, start := start + parameter.numel())
            parameter.data = _shaped(self.weights[span], parameter).copy_(parameter.data)
            parameter.grad = _shaped(self.gradients[span], parameter)
        modules = list(model.modules())
        self.norms = [m for m in modules if isinstance(m, nn.modules.batchnorm._BatchNorm)]
        self.dropouts = [m for m in modules if isinstance(m, SeededDropout)]

    def load(self, arrays: Arrays) -> None:
        """Take `weights`, and `statistics` if given."""
        self.weights.copy_(torch.from_numpy(np.require(arrays["weights"], requirements="W")))
        if "statistics" in arrays:
            means, squares = torch.tensor(arrays["statistics"])
            variances = (squares - means**2).clamp_(min=0)
            start = 0
            for running_mean, running_variance in self._running():
                span = slice(start, start := start + len(running_mean))
                running_mean.copy_(means[span])
                running_variance.copy_(variances[span])

    def flat_weights(self) -> Floats:
        return self.weights.cpu().numpy().copy()

    def statistics(self) -> Floats:
        """Batch normalisation's means and mean squares. Unlike variances, those average."""
        if not self.norms:
            return np.zeros((2, 0))
        means, variances = (
            torch.cat(each).cpu().double() for each in zip(*self._running(), strict=True)
        )
        return torch.stack([means, variances + means**2]).numpy()

    def _running(self) -> list[tuple[torch.Tensor, torch.Tensor]]:
        return [
            (norm.running_mean, norm.running_var)
            for norm in self.norms
            if norm.running_mean is not None and norm.running_var is not None
        ]


def warm_replica(shape: Blueprint, device: str, threads: int) -> Replica:
    """This thread's own copy, kept from one request to the next."""
    _keep_freed_memory()
    if torch.get_num_threads() != threads:  # Setting it also drops the cached convolution plans.
        torch.set_num_threads(threads)
    if getattr(_PER_THREAD, "key", None) != (shape, device):
        _PER_THREAD.key = _PER_THREAD.replica = None  # Free the old one first.
        _PER_THREAD.replica = Replica(shape.build(), device)
        _PER_THREAD.key = shape, device
    replica: Replica = _PER_THREAD.replica
    return replica


def _shaped(flat: torch.Tensor, like: torch.Tensor) -> torch.Tensor:
    """Filters lie channels last, which is what the fast convolutions want."""
    if like.dim() != 4:
        return flat.view(like.shape)
    return flat.view(like.permute(0, 2, 3, 1).shape).permute(0, 3, 1, 2)


@cache
def _keep_freed_memory() -> None:
    """Stop glibc returning each batch's buffers to the system, only to fault them in again."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_threshold = -1, -3
        ctypes.CDLL(None).mallopt(trim_threshold, 2**28)
        ctypes.CDLL(None).mallopt(mmap_threshold, 2**25)
