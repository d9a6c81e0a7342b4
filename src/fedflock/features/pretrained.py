"""timm models by name, and PyTorch modules as ONNX graphs."""

import io
import logging
import threading
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import onnx
import torch
from torch import nn

from fedflock.errors import FedflockError, unknown_name
from fedflock.features.hub import fetch
from fedflock.features.runtime import INPUT

OPSET = 18
_GLOBAL_GENERATOR = threading.RLock()


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Modules draw their first weights from torch's one generator: borrow it, then restore it."""
    with _GLOBAL_GENERATOR, torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        yield


def create_timm_model(
    name: str, size: int | tuple[int, int], *, pretrained: bool, **options: Any
) -> Any:
    """A timm model without its classifier, fitted to `size` pixels if its size is fixed."""
    import timm

    try:
        config = timm.models.get_pretrained_cfg(name) if timm.is_model(name) else None
    except RuntimeError:  # A known architecture with an unknown tag.
        config = None
    if config is None:
        known = {*timm.list_pretrained(), *timm.list_models()}
        error = unknown_name("timm model", name, known)
        raise (
            error
            if len(str(error)) < 300
            else FedflockError(
                f"There is no timm model called {name!r}: use one such as resnet18.a1_in1k."
            )
        )
    if config.fixed_input_size:
        options["img_size"] = size
    if pretrained:
        if not config.hf_hub_id:
            raise FedflockError(f"timm has no pretrained weights for {name}: choose another.")
        remedy = "train without them with --set network.model=small"
        weights = fetch(config.hf_hub_id, "model.safetensors", remedy)
        options["pretrained_cfg_overlay"] = {"file": str(weights), "custom_load": False}
    logging.getLogger("timm").setLevel(logging.ERROR)
    return timm.create_model(name, pretrained=pretrained, num_classes=0, **options)


def to_onnx(module: nn.Module, shape: Sequence[int], outputs: Sequence[str]) -> onnx.ModelProto:
    """Export a module that takes one uint8 image of `shape`, (height, width, channels)."""
    return trace(module, {INPUT: torch.zeros(1, *shape, dtype=torch.uint8)}, outputs)


def trace(
    module: nn.Module, examples: Mapping[str, torch.Tensor], outputs: Sequence[str]
) -> onnx.ModelProto:
    file: Any = io.BytesIO()
    with warnings.catch_warnings(), torch.no_grad():
        # The tracing exporter is deprecated, but takes a second where its successor takes ten.
        warnings.simplefilter("ignore")
        torch.onnx.export(
            module.eval(),
            tuple(examples.values()),
            file,
            input_names=list(examples),
            output_names=list(outputs),
            opset_version=OPSET,
            dynamo=False,
        )
    return onnx.load_from_string(file.getvalue())
