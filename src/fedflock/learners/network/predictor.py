"""A trained network as it is scored and exported."""

import torch
from torch import nn


class Predictor(nn.Module):
    """uint8 images, channels last -> logits. With `mirror`, the mean over both views."""

    def __init__(
        self, model: nn.Module, mirror: tuple[int, ...] | None, temperature: float
    ) -> None:
        super().__init__()
        self.model, self.mirror, self.temperature = model, mirror, temperature

    def forward(self, pixels: torch.Tensor) -> torch.Tensor:
        images = pixels.permute(0, 3, 1, 2).float()
        logits: torch.Tensor
        if self.mirror is None:
            logits = self.model(images).float()
        else:
            plain, mirrored = self.model(torch.cat([images, images.flip(3)])).float().chunk(2)
            logits = (plain + mirrored[:, list(self.mirror)]) / 2
        return logits / self.temperature
