"""The finished heads and their blend."""

from dataclasses import dataclass

import numpy as np
from scipy.special import softmax

from fedflock.arrays import Floats, Pixels
from fedflock.features.backbones import Tap, load_backbone
from fedflock.features.preprocessing import Preprocessing
from fedflock.learners.head import ridge
from fedflock.learners.head.views import Mirror, View, views


@dataclass(frozen=True)
class Heads:
    preprocessing: Preprocessing
    mirror: Mirror
    taps: tuple[Tap, ...]
    heads: list[Floats]
    weights: Floats
    discriminant: Floats

    def probabilities(self, pixels: Pixels) -> Floats:
        blended = np.zeros(self.discriminant.shape[1])
        for view, head in self._weighted():
            source = view.tap.source
            backbone = load_backbone(source.backbone, self.preprocessing.size)
            features = backbone(pixels, mirrored=source.mirrored).astype(np.float16)
            blended += ridge.predict(head, features[backbone.layers[view.tap.layer]])
        return np.asarray(softmax(ridge.predict(self.discriminant, blended)))

    def unfolded(self) -> tuple[list[Tap], list[Floats]]:
        """A head for each view, with the blend folded in, so that their scores add up to logits."""
        weighted = self._weighted()
        mixed: list[Floats] = [head @ self.discriminant[:-1] for _, head in weighted]
        mixed[0][-1] += self.discriminant[-1]
        return [view.tap for view, _ in weighted], mixed

    def _weighted(self) -> list[tuple[View, Floats]]:
        weighted = []
        for tap, head, weight in zip(self.taps, self.heads, self.weights, strict=True):
            seen = views(tap, self.mirror, head.shape[1])
            weighted += [(view, weight / len(seen) * head[:, view.labels]) for view in seen]
        return weighted
