"""ONNX Runtime, set up for this product: no telemetry, no files beside the model, full precision."""

import os
from typing import TypeAlias

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # read at import

import onnxruntime

CUDA, CPU = "CUDAExecutionProvider", "CPUExecutionProvider"

Session: TypeAlias = onnxruntime.InferenceSession


def open_session(model: bytes, provider: str) -> Session:
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4  # errors reach us as exceptions
    options.intra_op_num_threads = 1  # slices run side by side, which scales better
    options.add_session_config_entry("session.model_external_initializers_file_folder_path", os.devnull)
    settings = {}
    if provider == CUDA:
        onnxruntime.preload_dlls()
        # TF32 keeps ten bits of each value, as float16 does, which moves some voxels by more than 2 HU.
        settings = {"use_tf32": "0", "cudnn_conv_algo_search": "HEURISTIC"}
    # Left to itself, ONNX Runtime would carry on with the CPU and not say so.
    return onnxruntime.InferenceSession(model, options, [provider], [settings], enable_fallback=False)


def has_cuda_build() -> bool:
    return CUDA in onnxruntime.get_available_providers()
