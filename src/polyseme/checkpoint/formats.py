"""From a local file or folder, in any format, to its checkpoint."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path

from polyseme.checkpoint.allennlp_archive import open_allennlp
from polyseme.checkpoint.archives import unpack
from polyseme.checkpoint.bilm_tf import assemble
from polyseme.checkpoint.catalogue import SEQVEC, checksum_matches
from polyseme.checkpoint.container import Checkpoint
from polyseme.checkpoint.datasets import Datasets, open_datasets
from polyseme.checkpoint.layout import find_companion, find_index, find_weights, model_kind
from polyseme.checkpoint.many_langs import open_many_langs
from polyseme.checkpoint.softmax import add_softmax
from polyseme.checkpoint.stored import open_stored
from polyseme.checkpoint.tf_checkpoint import open_variables
from polyseme.errors import ModelError, UsageError
from polyseme.errors.arguments import argument
from polyseme.files import StrPath
from polyseme.files.damage import reporting_as, reporting_damage
from polyseme.files.onnx import is_onnx
from polyseme.files.scratch import scratch_folder


@contextmanager
def open_local(
    path: Path, name: StrPath, options: Path | None, softmax: Path | None = None
) -> Iterator[Checkpoint]:
    """`name` is for messages. `softmax` is a bilm-tf softmax that doesn't lie beside the model."""
    with ExitStack() as stack:
        with reporting_damage(name, "a model"):
            weights = _weights_in(path, name, stack)
            kind = model_kind(weights)
        if kind == "safetensors":
            if options is not None:
                raise UsageError(
                    f"{name} has its options inside it, so leave out {argument('options')}."
                )
            yield stack.enter_context(open_stored(weights))
        elif kind == "many-langs":
            yield stack.enter_context(open_many_langs(weights.parent, options))
        elif kind == "allennlp":
            yield stack.enter_context(open_allennlp(weights, options))
        elif kind in ("hdf5", "tensorflow"):
            is_hdf5 = kind == "hdf5"
            source = (
                stack.enter_context(open_datasets(weights)) if is_hdf5 else open_variables(weights)
            )
            yield add_softmax(_from_bilm_tf(source, options, name), source, softmax, stack)
        elif is_onnx(weights):
            raise ModelError(
                f"{weights} is an ONNX file, which can't be read as a biLM. Give the biLM that it "
                "was made from. An exported task model is for `polyseme task` and `tasks.load`."
            )
        else:
            raise ModelError(
                f"{weights} is not a model: it is neither HDF5, safetensors, zip nor tar. "
                "Give the weights, or their folder. If these should be the weights, they are "
                "damaged, or a Git LFS pointer: fetch them again."
            )


def _weights_in(path: Path, model: StrPath, stack: ExitStack) -> Path:
    if path.is_dir():
        return find_weights(path, name=model)
    if model_kind(path) in ("zip", "tar"):
        folder = stack.enter_context(scratch_folder())
        unpack(path, folder, name=model)
        stack.enter_context(reporting_as(folder, model))
        return find_weights(folder, name=model)
    return (path.name == "checkpoint" and find_index(path.parent)) or path


def _from_bilm_tf(source: Datasets, options: Path | None, model: StrPath) -> Checkpoint:
    if not (options := options or find_companion(source.path, "options", ".json")):
        raise ModelError(
            f"Can't tell which options go with {model}. Put them beside the weights as "
            f"options.json, or name their file with {argument('options')}."
        )
    checkpoint = assemble(source, options, find_companion(source.path, "vocab", ".txt"))
    if SEQVEC.tokenizer and checkpoint.tokenizer == "words" and _is_seqvec(source.path, options):
        return replace(checkpoint, tokenizer=SEQVEC.tokenizer)
    return checkpoint


def _is_seqvec(weights: Path, options: Path) -> bool:
    # The options come first, which spares every other model the hashing of its weights.
    checksums = (options, SEQVEC.options_checksum), (weights, SEQVEC.weights_checksum)
    return weights.absolute().parent.name == "uniref50_v2" or all(
        checksum and checksum_matches(path, checksum) for path, checksum in checksums
    )
