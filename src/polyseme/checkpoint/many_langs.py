"""ELMoForManyLangs's folders: two state dicts, two dictionaries and perhaps a config."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path, PureWindowsPath
from typing import Any

from numpy.typing import NDArray

from polyseme.checkpoint import allennlp
from polyseme.checkpoint.config import Config
from polyseme.checkpoint.container import Checkpoint, LazyTensors, Shapes, find_mismatch
from polyseme.checkpoint.side_files import find_named_file, read_json, read_lines
from polyseme.checkpoint.torch_file import RenamedState, TorchState, open_state
from polyseme.errors import ModelError
from polyseme.errors.arguments import argument
from polyseme.errors.warnings import warn

WEIGHT_FILES = ("encoder.pkl", "token_embedder.pkl")

_WORDS = "_token_embedder.word_emb_layer.embedding.weight"
_MARKERS = ("<bos>", "<eos>", "<oov>")
# In the order that `Speller` wants. The package opens a word with <eow> and closes it with <bow>.
_SPECIAL_CHARACTERS = ("<bos>", "<eos>", "<eow>", "<bow>", "<pad>", "<oov>")
# The package ships these, so the published folders don't. Beyond sizes, they say what `Config`
# says by default: ReLU, clips of 3, and 50 characters.
_USUAL_CONFIGS = ("cnn_50_100_512_4096_sample.json", "cnn_0_100_512_4096_sample.json")


@contextmanager
def open_many_langs(folder: Path, options: Path | None) -> Iterator[Checkpoint]:
    """`options` is the config, where the folder's config.json doesn't lead to it."""
    encoder_file, embedder_file = (folder / name for name in WEIGHT_FILES)
    with open_state(encoder_file) as encoder, open_state(embedder_file) as embedder:
        state = _join(encoder, embedder)
        config = _read_config(folder, options, state.shapes)
        rows: dict[str, list[int]] = {}
        alphabet: tuple[str, ...] = ()
        words: tuple[str, ...] = ()
        if config.cnn:
            n_rows = state.shapes[allennlp.CHARACTERS][0]
            ids = _read_dictionary(folder / "char.dic", n_rows, _SPECIAL_CHARACTERS)
            if not (alphabet := tuple(key for key in ids if len(key) == 1)):
                raise ModelError(f"{folder / 'char.dic'} has no characters.")
            rows["characters"] = [ids[key] for key in (*alphabet, *_SPECIAL_CHARACTERS)]
        if config.word_dim:
            ids = _read_dictionary(folder / "word.dic", state.shapes[_WORDS][0], _MARKERS)
            words, rows["words"] = tuple(ids), list(ids.values())
        outline = Checkpoint(config=config, tensors={}, alphabet=alphabet, words=words)
        tables = {"characters": allennlp.CHARACTERS, "words": _WORDS}
        expected = allennlp.state_shapes(outline) | {
            tables[name]: state.shapes[tables[name]] for name in rows
        }
        if mismatch := find_mismatch(expected, state.shapes):
            raise ModelError(f"The .pkl files in {folder} don't make one model: {mismatch}.")

        def read(name: str) -> NDArray[Any]:
            if name in rows:
                return state[tables[name]][rows[name]]
            return allennlp.read_tensor(name, state)

        tensors = LazyTensors(outline.shapes(), read, lambda name: f"{folder}: {name}")
        yield replace(outline, tensors=tensors)


def as_settings(config: Config) -> dict[str, dict[str, Any]]:
    """A config in the package's own layout."""
    lstm, cnn = config.lstm, config.cnn
    encoder = {
        "name": "elmo",
        "projection_dim": lstm.projection_dim,
        "cell_clip": lstm.cell_clip,
        "proj_clip": lstm.projection_clip,
        "dim": lstm.cell_dim,
        "n_layers": lstm.n_layers,
    }
    embedder = {
        "name": "cnn",
        "word_dim": config.word_dim,
        "char_dim": cnn.character_dim if cnn else 0,
        "max_characters_per_token": config.longest_word and config.longest_word + 2,
    }
    if cnn:
        filters = [list(group) for group in cnn.filters]
        embedder |= {"activation": cnn.activation, "filters": filters, "n_highway": cnn.n_highways}
    return {"encoder": encoder, "token_embedder": embedder}


def _join(encoder: TorchState, embedder: TorchState) -> RenamedState:
    """Both files, under AllenNLP's keys."""
    places = {f"_elmo_lstm.{key}": (encoder, key) for key in encoder}
    for key in embedder:
        name = re.sub(r"^convolutions\.", "char_conv_", key)
        name = re.sub(r"^(highways|projection)\.", r"_\1.", name)
        is_characters = key == "char_emb_layer.embedding.weight"
        places[allennlp.CHARACTERS if is_characters else f"_token_embedder.{name}"] = embedder, key
    return RenamedState(places)


def _read_config(folder: Path, options: Path | None, shapes: Shapes) -> Config:
    """The weights give the sizes, and the config gives what they can't."""
    for part, sign in ("token_embedder", ".char_lstm."), ("encoder", ".forward_encoder."):
        if any(sign in key for key in shapes):
            raise _lstm_variant(folder, part)
    config = allennlp.infer_config(shapes, folder, word_table=_WORDS)
    config = replace(config, markers=_MARKERS, longest_word=48)
    if not (path := options or _find_config(folder)):
        return config
    settings = read_json(path, "an ELMoForManyLangs config")
    try:
        for part in ("token_embedder", "encoder"):
            if settings[part]["name"].lower() == "lstm":
                raise _lstm_variant(folder, part)
        config = _apply(settings["encoder"], settings["token_embedder"], config)
    except KeyError as error:
        raise ModelError(f"{path} should hold a model's config, but lacks {error}.") from error
    except (AttributeError, TypeError, ValueError) as error:
        raise ModelError(f"{path} is an invalid config: {error}.") from error
    for part, sizes in as_settings(config).items():
        for key in ("dim", "projection_dim", "n_layers", "word_dim", "char_dim", "filters"):
            if key in sizes and settings[part].get(key, sizes[key]) != sizes[key]:
                raise ModelError(
                    f"{path} contradicts the weights in {folder}: its {part}.{key} is "
                    f"{settings[part][key]}, and theirs is {sizes[key]}."
                )
    return config


def _apply(encoder: dict[str, Any], embedder: dict[str, Any], config: Config) -> Config:
    cell_clip, projection_clip = encoder["cell_clip"] or None, encoder["proj_clip"] or None
    lstm = replace(config.lstm, cell_clip=cell_clip, projection_clip=projection_clip)
    room = embedder["max_characters_per_token"]
    cnn = config.cnn and replace(config.cnn, activation=embedder["activation"], max_characters=room)
    return replace(config, cnn=cnn, lstm=lstm, longest_word=room - 2)


def _lstm_variant(folder: Path, part: str) -> ModelError:
    return ModelError(
        f'{folder} is an ELMoForManyLangs model whose {part} is "lstm", which polyseme can\'t run. '
        'It runs the "cnn" token_embedder with the "elmo" encoder, as the published models have.'
    )


def _find_config(folder: Path) -> Path | None:
    """config.json holds the trainer's arguments, and among them the real config's path."""
    arguments = folder / "config.json"
    found = read_json(arguments, "the arguments of training") if arguments.is_file() else {}
    if "token_embedder" in found:
        return arguments
    named = str(found.get("config_path") or "")
    if path := find_named_file(named, folder, folder / "configs"):
        return path
    if PureWindowsPath(named).name not in _USUAL_CONFIGS:
        warn(
            f"Can't find the model's config ({named or 'config.json names none'}). Assuming "
            "ReLU, clips of 3 and 50 characters a token. If that is wrong, name it with "
            f"{argument('options')}."
        )
    return None


def _read_dictionary(path: Path, n_rows: int, required: tuple[str, ...]) -> dict[str, int]:
    ids: dict[str, int] = {}
    rows = set()
    for number, line in enumerate(read_lines(path, "utf-8"), start=1):
        if not (line := line.strip()):
            continue
        token, _, row = line.rpartition("\t")
        if not re.fullmatch("[0-9]{1,18}", row):
            raise ModelError(
                f"{path}:{number}: expected a token, a tab and an id, found {line!r:.60}."
            )
        # The package takes a token that stripping removes for the ideographic space.
        ids[token or "\u3000"] = int(row)
        rows.add(int(row))
    if len(rows) != n_rows or max(rows, default=-1) != n_rows - 1:
        raise ModelError(
            f"{path} is truncated, or another model's: the weights call for the ids from 0 to "
            f"{n_rows - 1:,}, and it has {len(rows):,} that go up to {max(rows, default=0):,}."
        )
    if missing := [token for token in required if token not in ids]:
        raise ModelError(f"{path} lacks {' and '.join(missing)}.")
    return ids
