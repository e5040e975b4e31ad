"""From a user's settings, or from a checkpoint, to a job that is ready for its next step."""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np

from polyseme.checkpoint import Checkpoint, open_checkpoint
from polyseme.checkpoint.stored import describe, read_outline
from polyseme.data.source import Source
from polyseme.errors import DataError, ModelError, warn
from polyseme.files import StrPath
from polyseme.pretrain import settings as choices
from polyseme.pretrain.corpus import Corpus, Words
from polyseme.pretrain.reading import Reader
from polyseme.pretrain.recipes import Plan, Recipe
from polyseme.pretrain.settings import Settings
from polyseme.pretrain.vocabulary import Vocabulary, commonest_words
from polyseme.pretrain.weights import new_model, with_new_softmax
from polyseme.progress import OnProgress

_TOO_MANY_UNKNOWN = 0.25


@dataclass(frozen=True, kw_only=True)
class Setup:
    """All that a checkpoint says about its run, so that resuming needs only the corpus."""

    model: Checkpoint
    plan: Plan
    settings: Settings
    corpus_digest: str
    holds_out: bool  # whether the held-out sentences were taken from the corpus
    heldout: list[Words]

    def describe(self) -> dict[str, Any]:
        return {**vars(self), "model": describe(self.model), "plan": asdict(self.plan)}

    @classmethod
    def from_description(cls, fields: dict[str, Any], path: Path) -> Self:
        """With weights of zero, for the checkpoint's to replace."""
        try:
            outline = read_outline(fields["model"], path)
            zeros = {name: np.zeros(shape, np.float32) for name, shape in outline.shapes().items()}
            plan = Plan(**{**fields["plan"], "recipe": Recipe(**fields["plan"]["recipe"])})
            return cls(**{**fields, "model": replace(outline, tensors=zeros), "plan": plan})
        except (KeyError, TypeError, ValueError) as error:
            raise ModelError(f"{path} is not a checkpoint of `polyseme pretrain`.") from error


@dataclass(frozen=True, kw_only=True)
class Request:
    paths: Sequence[StrPath]
    heldout: StrPath | None
    settings: Settings
    cache: Path
    progress: OnProgress

    def begin(self, n_processes: int) -> tuple[Setup, Corpus]:
        settings = self.settings
        source = self._source_model()
        config = source.config if source else choices.chosen_config(settings)
        recipe = choices.first_recipe(settings, config, n_processes)
        holds_out = self.heldout is None
        corpus, heldout, tokenizer = self._read(settings, source, holds_out)

        has_new_softmax = not (source and source.vocabulary) or bool(settings.get("new_softmax"))
        words = commonest_words(corpus, recipe.vocabulary_size)
        seed = settings.get("seed") or 0
        if source is None:
            model = new_model(config, Vocabulary(words, corpus), tokenizer, recipe, seed)
        elif has_new_softmax:
            model = with_new_softmax(source, Vocabulary(words, corpus))
        else:
            model = _with_new_prior(source, Vocabulary(source.vocabulary, corpus))
        plan = Plan(
            recipe=recipe, seed=seed, adapts=source is not None, has_new_softmax=has_new_softmax
        )
        setup = Setup(
            model=replace(model, tokenizer=tokenizer),
            plan=plan,
            settings=settings,
            corpus_digest=corpus.digest,
            holds_out=holds_out,
            heldout=heldout or corpus.heldout,
        )
        return setup, corpus

    def resume(self, earlier: Setup) -> tuple[Setup, Corpus]:
        recipe = choices.resumed_recipe(
            self.settings, earlier.settings, earlier.plan.recipe, earlier.model
        )
        settings = earlier.settings | self.settings
        corpus, heldout, _ = self._read(settings, earlier.model, earlier.holds_out)
        if corpus.digest != earlier.corpus_digest:
            raise DataError(
                "Can't resume: this is not the corpus that the run began with. Give the same "
                "files, in the same order and tokenised in the same way. To go on with other text, "
                "start a new run with --from."
            )
        plan = replace(earlier.plan, recipe=recipe)
        return replace(earlier, plan=plan, heldout=heldout or earlier.heldout), corpus

    def _source_model(self) -> Checkpoint | None:
        if (name := self.settings.get("from_model")) is None:
            return None
        options = self.settings.get("options")
        with open_checkpoint(name, options=options, progress=self.progress) as checkpoint:
            return replace(checkpoint, tensors=dict(checkpoint.tensors))

    def _read(
        self, settings: Settings, model: Checkpoint | None, holds_out: bool
    ) -> tuple[Corpus, list[Words], str]:
        """The corpus, the held-out file's sentences, and the tokeniser that the model will have."""
        options = choices.read_options(settings)
        with closing(Source(self.paths[0], options)) as first:
            is_fasta = first.format == "fasta"
            usual = "chars" if is_fasta else model.tokenizer if model else "words"
            tokenizer = settings.get("tokenizer") or usual
            language = settings.get("language") or "en"
            is_tokenized = settings.get("pretokenized") and not is_fasta
            reader = Reader(
                tokenizer="whitespace" if is_tokenized else tokenizer,
                split_language=language if settings.get("split_sentences") else None,
                options=options,
            )
            heldout = [] if self.heldout is None else reader.heldout(self.heldout)
            corpus = reader.corpus(
                first, self.paths, self.cache, holds_out=holds_out, progress=self.progress
            )
        return corpus, heldout, tokenizer


def _with_new_prior(model: Checkpoint, vocabulary: Vocabulary) -> Checkpoint:
    """Halfway between the old text's frequencies and the new one's, as the model will be."""
    if vocabulary.unknown_share > _TOO_MANY_UNKNOWN:
        warn(
            f"{vocabulary.unknown_share:.0%} of this corpus's tokens are outside the model's "
            "vocabulary, so it can't learn to predict them. --new-softmax builds one that has them."
        )
    prior = np.logaddexp(model.tensors["softmax.prior"], vocabulary.log_frequencies())
    return replace(model, tensors={**model.tensors, "softmax.prior": prior - np.float32(np.log(2))})
