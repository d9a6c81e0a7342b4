"""ONNX Runtime sessions that threads can share, one image to a call."""

from pathlib import Path
from typing import Any

import onnxruntime

INPUT = "image"
FEATURES = "features"
OUTPUT = "probabilities"


def open_session(model: Path | bytes) -> Any:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.enable_mem_pattern = False  # As quick without, and some MB smaller for each thread.
    options.log_severity_level = 4
    session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
    # It keeps a copy of the whole file, only to fall back on another provider.
    session.disable_fallback()
    session._model_bytes = None
    return session
