"""From a user's settings, or from a checkpoint, to a job that is ready for its next step."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from polyseme.checkpoint import Checkpoint, open_checkpoint
from polyseme.checkpoint.stored import describe, read_outline
from polyseme.errors import DataError, ModelError, UsageError
from polyseme.errors.arguments import argument
from polyseme.errors.extras import import_extra
from polyseme.errors.warnings import warn
from polyseme.files import StrPath
from polyseme.pretrain.corpus import Words
from polyseme.pretrain.job import BilmJob, JobInputs, PretrainingJob
from polyseme.pretrain.reading import TrainingText, read_text
from polyseme.pretrain.recipes import Recipe, TrainingPlan
from polyseme.pretrain.settings import (
    Settings,
    chosen_config,
    first_recipe,
    from_argument,
    resumed_recipe,
    storable,
)
from polyseme.pretrain.vocabulary import Vocabulary, commonest_words
from polyseme.pretrain.weights import can_enlarge, enlarged, new_model, with_new_softmax
from polyseme.progress import OnProgress
from polyseme.training import Hardware, ProcessGroup

if TYPE_CHECKING:
    from polyseme.pretrain.distil.teacher import Teachers

_TOO_MANY_UNKNOWN = 0.25


class _StoredRun(NamedTuple):
    """All that a checkpoint says about its run, so that resuming needs only the corpus."""

    model: Checkpoint
    plan: TrainingPlan
    settings: Settings
    corpus_digest: str
    holds_out: bool  # whether the held-out sentences are taken from the corpus
    teacher_signatures: Sequence[Sequence[float]] = ()
    heldout: Sequence[Words] = ()  # only format version 1 stored these

    def describe(self) -> dict[str, Any]:
        return {
            "model": describe(self.model),
            "plan": asdict(self.plan),
            "settings": storable(self.settings),
            "corpus_digest": self.corpus_digest,
            "holds_out": self.holds_out,
            "teacher_signatures": self.teacher_signatures,
        }


@dataclass(frozen=True, kw_only=True)
class JobBuilder:
    paths: Sequence[StrPath]
    settings: Settings
    cache: Path
    hardware: Hardware
    processes: ProcessGroup
    progress: OnProgress

    def begin(self) -> BilmJob:
        settings, source = self.settings, self._source_model()
        config = source.config if source and "size" not in settings else chosen_config(settings)
        if source and not can_enlarge(source.config, config):
            raise UsageError(
                f"With {from_argument()}, {argument('size')} can only widen that model's LSTMs. "
                "Leave it out."
            )
        recipe = first_recipe(settings, config, self.processes.size)
        teachers, holds_out = self._load_teachers(settings), "heldout" not in settings
        text = self._read(settings, source, holds_out)
        corpus, seed = text.corpus, settings.get("seed", 0)

        has_new_softmax = not (source and source.vocabulary) or settings.get("new_softmax", False)
        vocabulary = Vocabulary(commonest_words(corpus, recipe.vocabulary_size), corpus)
        if source is None:
            model = new_model(config, vocabulary, text.tokenizer, recipe, seed)
        elif has_new_softmax:
            model = with_new_softmax(source, vocabulary)
        else:
            model = _with_new_prior(source, Vocabulary(source.vocabulary, corpus))
        if teachers:
            from polyseme.pretrain.distil.student import new_student

            model = new_student(model, config, corpus, teachers, seed=seed, progress=self.progress)
        model = replace(enlarged(model, config, seed=seed), tokenizer=text.tokenizer)
        plan = TrainingPlan(
            recipe=recipe,
            seed=seed,
            adapts=source is not None,
            has_new_softmax=has_new_softmax,
            distils=teachers is not None,
        )
        signatures = teachers.signatures() if teachers else ()
        run = _StoredRun(model, plan, settings, corpus.digest, holds_out, signatures)
        return self._job(run, text, teachers, is_new=True)

    def resume(self, description: dict[str, Any], path: Path) -> BilmJob:
        """With weights of zero, for the checkpoint's to replace."""
        run = _read_description(description, path)
        recipe = resumed_recipe(self.settings, run.settings, run.plan.recipe, run.model)
        settings = run.settings | self.settings
        if "heldout" not in self.settings and (heldout := settings.get("heldout")):
            if (place := Path(heldout).expanduser()).is_file():
                settings["heldout"] = str(place)
            else:
                warn(
                    f"{heldout} isn't there now. Name the held-out text with {argument('heldout')}."
                )
                del settings["heldout"]
        teachers = self._load_teachers(settings)
        if teachers and not teachers.match(run.teacher_signatures):
            raise UsageError(
                "Can't resume: these are not the teachers that the run began with. Give the same "
                "ones or none, or start a new run in another folder."
            )
        text = self._read(settings, run.model, run.holds_out)
        if text.corpus.digest != run.corpus_digest:
            raise DataError(
                "Can't resume: this is not the corpus that the run began with. Give the same "
                "files, in the same order and tokenised in the same way. To go on with other text, "
                f"start a new run with {from_argument()}."
            )
        run = run._replace(plan=replace(run.plan, recipe=recipe), settings=settings)
        return self._job(run, text, teachers, is_new=False)

    def _job(
        self, run: _StoredRun, text: TrainingText, teachers: "Teachers | None", *, is_new: bool
    ) -> BilmJob:
        inputs = JobInputs(
            checkpoint=run.model,
            corpus=text.corpus,
            plan=run.plan,
            heldout=text.heldout or list(run.heldout) or text.corpus.heldout,
            description=run.describe(),
            hardware=self.hardware,
            processes=self.processes,
        )
        if teachers is None:
            return PretrainingJob(inputs)
        from polyseme.pretrain.distil.job import DistillationJob

        return DistillationJob(inputs, teachers, is_new=is_new)

    def _load_teachers(self, settings: Settings) -> "Teachers | None":
        if "teacher" not in settings:
            if key := next(iter(settings.keys() & {"sentence_teacher", "teacher_prompt"}), None):
                raise UsageError(f"{argument(key)} needs {argument('teacher')} too.")
            return None
        import_extra("transformers", extra="distil", purpose="Learning from a teacher")
        from polyseme.pretrain.distil.teacher import load_teachers

        names, prompts = settings.get("sentence_teacher", []), settings.get("teacher_prompt", [])
        return load_teachers(settings["teacher"], names, prompts, self.hardware.device)

    def _source_model(self) -> Checkpoint | None:
        if (name := self.settings.get("from_model")) is None:
            return None
        options = self.settings.get("options")
        with open_checkpoint(name, options=options, progress=self.progress) as checkpoint:
            return replace(checkpoint, tensors=dict(checkpoint.tensors))

    def _read(self, settings: Settings, model: Checkpoint | None, holds_out: bool) -> TrainingText:
        return read_text(
            self.paths,
            settings,
            self.cache,
            usual_tokenizer=model.tokenizer if model else "words",
            holds_out=holds_out,
            progress=self.progress,
        )


def _read_description(fields: dict[str, Any], path: Path) -> _StoredRun:
    try:
        outline = read_outline(fields["model"], path)
        zeros = {name: np.zeros(shape, np.float32) for name, shape in outline.shapes().items()}
        plan = TrainingPlan(**{**fields["plan"], "recipe": Recipe(**fields["plan"]["recipe"])})
        return _StoredRun(**{**fields, "model": replace(outline, tensors=zeros), "plan": plan})
    except (KeyError, TypeError, ValueError) as error:
        raise ModelError(f"{path} is not a checkpoint of `polyseme pretrain`.") from error


def _with_new_prior(model: Checkpoint, vocabulary: Vocabulary) -> Checkpoint:
    """Halfway between the old text's frequencies and the new one's, as the model will be."""
    if vocabulary.unknown_share > _TOO_MANY_UNKNOWN:
        warn(
            f"{vocabulary.unknown_share:.0%} of this corpus's tokens are outside the model's "
            "vocabulary, so it can't learn to predict them. "
            f"{argument('new_softmax', True)} builds one that has them."
        )
    prior = np.logaddexp(model.tensors["softmax.prior"], vocabulary.log_frequencies())
    return replace(model, tensors={**model.tensors, "softmax.prior": prior - np.float32(np.log(2))})
