"""Which model a job uses, and how it runs."""

from dataclasses import dataclass

from polyseme.checkpoint.layout import model_files
from polyseme.data.source import ReadOptions, Source
from polyseme.embedder import Embedder, load
from polyseme.embedder.passages import load_for
from polyseme.embedder.record import BilmRecord, Running, WarmUp, as_place
from polyseme.errors import UsageError
from polyseme.files import StrPath
from polyseme.progress import OnProgress, ignore_progress


@dataclass(frozen=True)
class ModelSettings:
    """The arguments of `load`, except that `warm_up` is "auto" or a file."""

    model: StrPath | None = None
    options: StrPath | None = None
    tokenizer: str | None = None
    precision: str = "float32"
    device: str = "cpu"
    threads: int | None = None
    warm_up: str | None = None

    @property
    def files(self) -> list[StrPath | None]:
        """What no output may replace."""
        return [*model_files(self.model), self.options, self.warm_up]

    def load(self, progress: OnProgress = ignore_progress) -> Embedder:
        return load(
            self.model,
            options=self.options,
            tokenizer=self.tokenizer,
            precision=self.precision,
            device=self.device,
            threads=self.threads,
            warm_up=self._read_warm_up(),
            progress=progress,
        )

    def load_for(self, source: Source, progress: OnProgress = ignore_progress) -> Embedder:
        """The model, with the tokeniser that this input calls for unless one was chosen."""
        return load_for(source, self.record(), self.running(progress))

    def running(self, progress: OnProgress = ignore_progress) -> Running:
        return Running(
            precision=self.precision, device=self.device, threads=self.threads, progress=progress
        )

    def record(
        self, *, layers: str | int | list[int] = "all", pool: str | None = None
    ) -> BilmRecord:
        return BilmRecord(
            model=as_place(self.model),
            options=as_place(self.options),
            tokenizer=self.tokenizer,
            warm_up=self._read_warm_up(),
            layers=layers,
            pool=pool,
        )

    def reopen(self, record: BilmRecord, progress: OnProgress = ignore_progress) -> Embedder:
        """The recorded biLM, from the place that these settings name, if they name one."""
        for flag, given, recorded in (
            ("--tokenizer", self.tokenizer, record.tokenizer),
            ("--warm-up", self._read_warm_up(), record.warm_up),
        ):
            if given not in (None, recorded):
                raise UsageError(f"This {flag} is not the one used in training. Leave it out.")
        return record.moved_to(self.model, self.options).load(self.running(progress))[0]

    def _read_warm_up(self) -> WarmUp:
        if self.warm_up in (None, "auto"):
            return self.warm_up
        return [passage.content for passage in Source(str(self.warm_up), ReadOptions())]
