"""Errors meant for the user. Each message names the cause and the remedy."""


class Cbct2CtError(Exception):
    """Anything that the user can put right; the command line prints it without a traceback."""


class InputError(Cbct2CtError):
    """A scan or a setting cannot be used."""


class OutputError(Cbct2CtError):
    """A result cannot be written where it was asked for."""


class ExportRefused(OutputError):
    """A check failed, and the user has not accepted the failure."""


class OutputInUse(OutputError):
    """Another job is writing there."""


class ModelError(Cbct2CtError):
    """A model file is damaged, foreign or too new."""


class DeviceError(Cbct2CtError):
    """The device that was asked for does not work."""


class TrainingError(Cbct2CtError):
    """A training run cannot start or go on."""


class RunDiverged(TrainingError):
    """The run has stopped for good; its best model before that may have been kept."""


def is_out_of_memory(error: BaseException) -> bool:
    """ITK, OpenCV, ONNX Runtime and torch say so only in the text of an error of their own."""
    signs = ("failed to allocate", "can't allocate memory", "bad_alloc", "bad allocation", "not enough memory")
    return isinstance(error, MemoryError) or any(sign in str(error).lower() for sign in signs)
