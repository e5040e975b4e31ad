"""The sentences that a biLM reads before all others, and the state that they leave."""

import base64
from collections.abc import Iterable

import numpy as np

from polyseme.checkpoint import LstmConfig, State
from polyseme.errors import ModelError, UsageError
from polyseme.text import Sentence, Tokenizer, as_words

# What "auto" reads. Changing a character here changes users' vectors.
TEXT = (
    "The committee said on Tuesday that it would publish its report before the end of the year .",
    "Prices rose sharply last month , but most economists expect them to settle by the spring .",
    "She grew up in a small town on the coast , where her father repaired fishing boats .",
    '" We did not know what to expect , " he told reporters after the game .',
    "The river runs north for about 200 miles and then turns east towards the sea .",
    "Why had nobody thought of it before ?",
    "Researchers found that children who slept longer also did better at school .",
    "A new bridge , the third in the city , is due to open in 2030 .",
)
# Not a real protein: all twenty residues, in roughly their natural proportions.
PROTEIN = (
    "MSEKLAGVDTRPLIENAYKQFGLSVEDARHLTGIPKEALNSWVRDGFTQLAEKIVSGPYNMDLRAECSLGKTVEIAQLDPFSRGNVLEAKHTYG"
    "LIDSEVARKQPLGNTFAEMLVSRDIGKLPAYETCNLVGQSAWRDILKEGFPTVASLNHRMEQGIDKLAV"
)


def warm_up_words(
    warm_up: str | Iterable[Sentence] | None, tokenizer: Tokenizer
) -> list[list[str]]:
    if warm_up is None:
        return []
    if not isinstance(warm_up, str):
        return list(as_words(warm_up, tokenizer))
    if warm_up != "auto":
        raise UsageError(f'warm_up must be "auto" or a list of sentences, got {warm_up!r}.')
    return [list(PROTEIN)] if tokenizer.choice == "chars" else [text.split() for text in TEXT]


def encode_state(state: State) -> str:
    """A state of one row, as text for a JSON header."""
    return base64.b64encode(np.concatenate(state, axis=-1).astype("<f4").tobytes()).decode()


def decode_state(text: str, config: LstmConfig) -> State:
    shape = 2, config.n_layers, 1, config.cell_dim + config.projection_dim
    try:
        values = np.frombuffer(base64.b64decode(text), "<f4").reshape(shape)
        parts = np.split(np.asarray_chkfinite(values), [config.cell_dim], axis=-1)
    except (TypeError, ValueError) as error:
        raise ModelError("The saved warm-up state is damaged. Copy the file again.") from error
    return State(*(part.astype(np.float32, order="C") for part in parts))
