"""Exporting a trained model to ONNX."""

from pathlib import Path

from polyseme.errors import UsageError
from polyseme.errors.extras import import_extra
from polyseme.files import StrPath, guard_outputs
from polyseme.files.onnx import is_onnx
from polyseme.tasks.common.exported import EXPORTED, write_exported
from polyseme.tasks.common.stored import find_model, read_model, reporting_damage


def export(folder: StrPath, output: StrPath, *, overwrite: bool = False) -> Path:
    """Write a trained model as one ONNX file, which `load` runs without PyTorch.

    The file has the network, its vocabularies, its labels and the record of its biLM. Writing it
    needs the `torch` and `onnx` extras, and running it needs only `onnx`.

    Args:
        folder: the run's folder, or the model's file.
        output: a file that ends in .onnx.
        overwrite: allow replacing a file that isn't an exported task model.

    Returns:
        The path of the file.

    Examples:
        >>> tasks.export("tagger", "tagger.onnx")
        >>> tasks.load("tagger.onnx").predict(["Mary Shelley lived in Rome."])
    """
    if is_onnx(path := find_model(folder)):
        raise UsageError(f"{path} is already exported. Give the folder of a training run.")
    guard_outputs((output, EXPORTED), inputs=[path], overwrite=overwrite)
    onnx = import_extra("onnx", extra="onnx", purpose="Exporting a task model")
    import_extra("torch", extra="torch", purpose="Exporting a task model")
    from polyseme.tasks.module import TaskModule
    from polyseme.tasks.tracing import trace

    saved = read_model(path)
    with reporting_damage(path):
        module = TaskModule.restored(saved)
    write_exported(Path(output), onnx.load_from_string(trace(module)), saved)
    return Path(output)
