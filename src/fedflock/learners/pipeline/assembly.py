"""A site's own copy of the pipeline, built from the weights in a request.

It runs the graphs that the exported file will hold: unpooling jumps when a maximum moves, so even
rounding could set PyTorch's answer apart from theirs.
"""

import hashlib
import threading
from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Any

import numpy as np
import onnx

from fedflock.arrays import Arrays, Floats, Pixels
from fedflock.features.backbones import load_backbone
from fedflock.features.cache import FeatureCache
from fedflock.features.pipeline.design import Design, Stage
from fedflock.features.pipeline.stages import Describer, Pipeline, halved
from fedflock.features.pipeline.switch import run_stage
from fedflock.features.preprocessing import Preprocessing
from fedflock.features.runtime import open_session
from fedflock.features.scenes import Frame
from fedflock.features.textures import description as textures
from fedflock.federation.seam import Request
from fedflock.learners.pipeline import export
from fedflock.learners.pipeline.networks import HeadShape, SegNetShape
from fedflock.learners.site import ImageSite

_SESSIONS: dict[Stage, tuple[bytes, Any]] = {}
"""Each stage's latest, with the fingerprint of what it was made from."""
_OPENING = threading.Lock()


class PipelineRequest(Request):
    """Carries the arrays of the stages that are finished, named `segnet/...` and `head/...`."""

    design: Design
    preprocessing: Frame | Preprocessing
    segnet: SegNetShape | None = None
    head: HeadShape | None = None
    cells: tuple[int, ...]

    def pixels(self, site: ImageSite, row: int) -> Pixels:
        return self.preprocessing(site.store.image(row)).pixels

    def part(self, stage: Stage) -> Arrays:
        named = (name.partition("/") for name in sorted(self.arrays))
        return {own: self.arrays[f"{stage}/{own}"] for first, _, own in named if first == stage}

    def fingerprint(self, stage: Stage) -> bytes:
        shape = self.segnet if stage == "segnet" else self.head
        digest = hashlib.sha256(repr((self.design, self.preprocessing, shape)).encode())
        for values in self.part(stage).values():
            digest.update(values.tobytes())
        return digest.digest()

    def graph(self, stage: Stage) -> onnx.ModelProto:
        if stage == "segnet":
            assert self.segnet
            assert self.design.segnet
            return export.segnet_graph(self.segnet, self.design.segnet, self.part(stage))
        if stage == "head":
            assert self.head
            return export.head_graph(self.head, self.part(stage))
        assert self.design.description
        return export.backbone_graph(self.design.description)

    def pipeline(self) -> Pipeline:
        return Pipeline(
            self.design,
            self._runner("segnet"),
            self._backbone_features,
            self._runner("head"),
            partial(_cached, f"textures/{textures.VERSION}", textures.describe_textures),
        )

    def _runner(self, stage: Stage) -> Callable[[Any], Floats]:
        session = cache(partial(self._session, stage))
        return lambda sample: run_stage(session(), stage, sample)

    def _session(self, stage: Stage) -> Any:
        fingerprint = self.fingerprint(stage)
        with _OPENING:
            if stage not in _SESSIONS or _SESSIONS[stage][0] != fingerprint:
                graph = export.bundle({stage: self.graph(stage)})
                _SESSIONS[stage] = fingerprint, open_session(graph.SerializeToString())
            return _SESSIONS[stage][1]

    def _backbone_features(self, patches: Sequence[Pixels]) -> Floats:
        assert self.design.description
        backbone = load_backbone(self.design.description.backbone, self.design.description.patch)
        return _cached(backbone.digest, lambda new: np.array(list(map(backbone, new))), patches)


def _cached(name: str, describe: Describer, patches: Sequence[Pixels]) -> Floats:
    """On disk by the patch's content, which outlasts a run and small changes to SegNet."""
    disk = FeatureCache(f"patches/{name}")
    keys = [hashlib.sha256(patch.tobytes()).digest()[:16] for patch in patches]
    found = {key: row for key, row in zip(keys, disk.get(keys), strict=True) if row}
    if missing := {
        key: patch for key, patch in zip(keys, patches, strict=True) if key not in found
    }:
        rows = halved(describe(list(missing.values())))
        disk.put(fresh := {key: row.tobytes() for key, row in zip(missing, rows, strict=True)})
        found |= fresh
    return np.array([np.frombuffer(found[key], np.float16) for key in keys])
