"""What the round loop needs of a PyTorch model."""

from abc import ABC, abstractmethod

import torch
from torch import nn

from fedflock.records import Record


class Blueprint(Record, ABC):
    """A model's shape as plain data, from which every site builds the same one."""

    @abstractmethod
    def build(self) -> nn.Module:
        """With any weights: a request brings the real ones."""


class SeededDropout(nn.Module):
    """Draws from its own generator: torch's global one is shared by every site's thread."""

    def __init__(self, fixed_rate: float | None = None) -> None:
        super().__init__()
        self.rate, self.fixed_rate = 0.0, fixed_rate
        self.generator: torch.Generator | None = None

    def forward(self, values: torch.Tensor) -> torch.Tensor:
        rate = self.rate if self.fixed_rate is None else self.fixed_rate
        if not self.training or not rate:
            return values
        # Sixteen random bits a value: five times quicker than `bernoulli_`, which draws 64.
        kept = torch.empty_like(values)
        words = torch.empty(values.numel() // 4 + 1, dtype=torch.int64, device=values.device)
        draws = words.random_(-(2**63), None, generator=self.generator).view(torch.int16)
        torch.ge(draws.as_strided(kept.shape, kept.stride()), int(rate * 2**16) - 2**15, out=kept)
        return values * kept.div_(1 - rate)


def is_out_of_memory(error: BaseException) -> bool:
    # PyTorch's allocator for main memory raises a plain RuntimeError.
    return isinstance(error, MemoryError | torch.OutOfMemoryError) or "allocate" in str(error)
