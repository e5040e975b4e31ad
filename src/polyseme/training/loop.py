"""The loop."""

import math
import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from statistics import fmean
from typing import NamedTuple

import numpy as np
import torch

from polyseme.errors import Interrupted, TrainingError, UsageError
from polyseme.errors.arguments import argument
from polyseme.errors.warnings import warn
from polyseme.progress import OnProgress, Progress, estimated_total, ignore_progress
from polyseme.training.budget import Budget, RunPosition
from polyseme.training.folder import Record, RunFolder
from polyseme.training.gradients import apply_gradients, find_gradients
from polyseme.training.hardware import Hardware
from polyseme.training.job import Job
from polyseme.training.processes import ProcessGroup
from polyseme.training.snapshot import Snapshot, restore

OnRecord = Callable[[Record], None]

# The log gets a line, and a checkpoint is saved and evaluated, after so much of the run or so many
# seconds. Evaluations wait if they would take more than their share of the time, but the seconds
# still bring a checkpoint.
_LOG_EVERY = (0.005, 60.0)
_EVALUATE_EVERY = (0.05, 600.0)
_EVALUATING_SHARE = 0.03
_ENDING_SECONDS, _ENDING_SHARE = 2.0, 0.1  # for Python to start and exit, and the learning curve
_STEPS_PER_ALIGNMENT = 32  # unlike machines round differently, and their weights would drift apart
_LARGEST_WEIGHT = float(np.finfo(np.float16).max)


class _StepActions(NamedTuple):
    """What follows a step. Every process must agree, so the main process's clock decides."""

    fraction: float  # of the run that is done
    saves: bool
    evaluates: bool
    stops: bool


@dataclass
class _IntervalStats:
    """The steps since a line was logged, or a checkpoint evaluated."""

    clock: RunPosition
    fraction: float
    losses: list[float] = field(default_factory=list)

    def has_lasted(self, clock: RunPosition, fraction: float, limits: tuple[float, float]) -> bool:
        gone = fraction - self.fraction, clock.seconds - self.clock.seconds
        return any(amount >= limit for amount, limit in zip(gone, limits, strict=True))


@dataclass(kw_only=True)
class Loop:
    """Trains a job in a folder, from the folder's checkpoint if it has one.

    Args:
        started: `time.monotonic()` when the user asked, since a limit in minutes counts from then.
        save_every: steps between checkpoints, beside those that are evaluated.
        evaluate_every: steps between evaluations, in place of a share of the time. A job that
            picks its best model needs this, so that the pick doesn't depend on the machine.
        export: writes the model beside each checkpoint, unless the job keeps only its best.
        has_stalled: asked after each evaluation whether to end the run.
    """

    job: Job
    folder: RunFolder
    budget: Budget
    hardware: Hardware
    processes: ProcessGroup = field(default_factory=ProcessGroup)
    seed: int
    started: float
    save_every: int | None = None
    evaluate_every: int | None = None
    export: Callable[[], None] = lambda: None
    has_stalled: Callable[[], bool] = lambda: False
    progress: OnProgress = ignore_progress
    on_record: OnRecord | None = None

    def run(self) -> None:
        self._parameters = [p for p in self.job.model.parameters() if p.requires_grad]
        self._figures: Record = {}
        self._rate = self._norm = self._evaluating_seconds = 0.0
        self._signal = 0
        with self._catching_signals():
            self._start()
            (fraction,) = self.processes.broadcast_values(self._fraction())
            self._unlogged = _IntervalStats(self._clock, fraction)
            self._unevaluated = _IntervalStats(self._clock, fraction)
            while fraction < 1 and not self.has_stalled():
                self._unlogged.losses.append(self._step(fraction))
                actions = self._decide()
                self._act_on(actions)
                fraction = actions.fraction

    def _start(self) -> None:
        snapshot = self.folder.snapshot()
        self._clock = self._first_clock = snapshot.clock if snapshot else RunPosition()
        self._saved = self._clock
        # This also delays the first save until every process has looked for a checkpoint.
        if self.processes.broadcast_values(self._clock.step) != [self._clock.step]:
            raise UsageError(
                f"Process {self.processes.rank} doesn't see the first process's checkpoint. Every "
                f"machine needs the same {self.folder.path}, so put it on a shared disk."
            )
        if snapshot:
            self._check_new_limits(snapshot)
            restore(self.folder.checkpoint, self.job)
            if self.processes.is_main:
                self.folder.rewind_log(self._clock.step)
        # This also mends the model's file, if a kill came between it and the checkpoint.
        self._began = time.monotonic()  # for now: the save counts as setting up too
        self._save(evaluates=not self.evaluate_every or self._is_due() or self._fraction() >= 1)
        if self.processes.is_main and all(
            r["step"] < self._clock.step for r in self.folder.records()
        ):
            self._log({**self._clock._asdict(), **self._figures})
        self._began = time.monotonic()
        minutes = (self._began - self.started) / 60
        if self.processes.is_main and minutes > (self.budget.max_minutes or math.inf) / 2:
            warn(
                f"Setting up took {minutes:.2g} minutes of {argument('max_minutes')}, which leaves "
                "little to train."
            )

    def _is_due(self) -> bool:
        return self._clock.step % (self.evaluate_every or 1) == 0

    def _check_new_limits(self, snapshot: Snapshot) -> None:
        """Such limits were meant as an addition, and would end the run with its rate still high."""
        was, now = (
            budget.fraction_used(snapshot.clock, self.job.steps_per_epoch)
            for budget in (snapshot.budget, self.budget)
        )
        if was < 1 <= now:
            raise UsageError(
                f"Limits count from the run's beginning, and it has had {snapshot.clock.step:,} "
                f"steps and {snapshot.clock.seconds / 60:.1f} minutes. Give a higher one, or none."
            )

    def _step(self, fraction: float) -> float:
        """Take the next step, and return its loss."""
        job, step = self.job, self._clock.step
        entropy = np.random.SeedSequence([self.seed, step, self.processes.rank])
        torch.manual_seed(int(entropy.generate_state(1)[0]))
        self._rate = job.set_rates(step, fraction)
        if step % _STEPS_PER_ALIGNMENT == 0:
            self.processes.broadcast(self._parameters)
        loss, self._norm, n_tokens = find_gradients(job, step, self.hardware, self.processes)
        if not math.isfinite(loss + self._norm):
            raise self._diverged("loss" if not math.isfinite(loss) else "gradient", step + 1)
        apply_gradients(job, self._norm, self.hardware)
        seconds = self._first_clock.seconds + time.monotonic() - self._began
        self._clock = RunPosition(step + 1, self._clock.tokens + n_tokens, seconds)
        return loss

    def _fraction(self, n_evaluations: int = 1) -> float:
        """A limit in minutes must leave time for one more step, evaluating and ending."""
        clock = self._clock
        ending = min(_ENDING_SECONDS, _ENDING_SHARE * 60 * (self.budget.max_minutes or 0))
        to_come = clock.seconds / max(clock.step, 1) + n_evaluations * self._evaluating_seconds
        overhead = self._began - self.started + to_come + ending
        return self.budget.fraction_used(clock, self.job.steps_per_epoch, overhead)

    def _decide(self) -> _StepActions:
        clock, fraction, interval = self._clock, self._fraction(), self._unevaluated
        can_afford = self._evaluating_seconds < _EVALUATING_SHARE * (
            clock.seconds - interval.clock.seconds
        )
        evaluates = can_afford and interval.has_lasted(clock, fraction, _EVALUATE_EVERY)
        if self.evaluate_every:
            evaluates = self._is_due()
        evaluates = evaluates and self._fraction(n_evaluations=2) < 1  # this one, and the last
        saves = clock.seconds - self._saved.seconds >= _EVALUATE_EVERY[1] or bool(
            self.save_every and clock.step % self.save_every == 0
        )
        fraction, *due = self.processes.broadcast_values(fraction, saves, evaluates)
        stops = fraction < 1 and bool(self.processes.all_reduce(torch.tensor(self._signal)))
        evaluates = fraction >= 1 or (bool(due[1]) and not stops)
        return _StepActions(fraction, evaluates or stops or bool(due[0]), evaluates, stops)

    def _act_on(self, actions: _StepActions) -> None:
        clock, (fraction, saves, evaluates, stops) = self._clock, actions
        record = None
        if evaluates or stops or self._unlogged.has_lasted(clock, fraction, _LOG_EVERY):
            record = self._summarise(fraction)
        if saves:
            self._save(evaluates=evaluates)
        if evaluates:
            self._unevaluated = _IntervalStats(clock, fraction)
        if self.processes.is_main:
            if record:
                self._log(record | self._figures if evaluates else record)
            note = ", ".join(f"{key} {value:.4g}" for key, value in [*self._figures.items()][:1])
            total = estimated_total(clock.tokens, fraction)
            self.progress(Progress("Training", clock.tokens, total, "tokens", note))
        if stops:
            raise Interrupted(
                f"Stopped after step {clock.step:,}, and saved in {self.folder.path}. To go on, "
                f"run it again with {argument('resume', True)}.",
                self._signal or signal.SIGTERM,  # another process may have had it
            )

    def _summarise(self, fraction: float) -> Record:
        clock, interval = self._clock, self._unlogged
        self._unlogged = _IntervalStats(clock, fraction)
        seconds = max(clock.seconds - interval.clock.seconds, 1e-9)
        return {
            **clock._asdict(),
            "epoch": clock.step / self.job.steps_per_epoch,
            "loss": fmean(interval.losses),
            "learning_rate": self._rate,
            "gradient_norm": self._norm,
            "tokens_per_second": (clock.tokens - interval.clock.tokens) / seconds,
            "seconds_left": clock.seconds * (1 - fraction) / max(fraction, 1e-9),
        }

    def _log(self, record: Record) -> None:
        self.folder.append(record)
        if self.on_record:
            self.on_record(record)

    def _save(self, *, evaluates: bool) -> None:
        began = time.monotonic()
        if not all(p.detach().abs().max() <= _LARGEST_WEIGHT for p in self._parameters):
            raise self._diverged("model", self._clock.step)
        carried = dict(self.job.carried())
        if self.processes.is_main:
            description = dict(self.job.description)
            snapshot = Snapshot(description=description, budget=self.budget, clock=self._clock)
            snapshot.write(self.folder.checkpoint, self.job, carried)
            self.export()
            if evaluates:
                self._figures = dict(self.job.evaluate())
                self._evaluating_seconds = time.monotonic() - began
        self._saved = self._clock

    def _diverged(self, what: str, step: int) -> TrainingError:
        return TrainingError(
            f"Training diverged: at step {step:,} the {what} is no longer finite. The checkpoint "
            f"of step {self._saved.step:,} is kept in {self.folder.path}. Go on from it with "
            f"{argument('resume', True)} and a lower {argument('learning_rate')}."
        )

    @contextmanager
    def _catching_signals(self) -> Iterator[None]:
        """The first signal lets the step finish and be saved. A second Ctrl-C doesn't wait."""

        def catch(number: int, frame: object) -> None:
            if number == signal.SIGINT == self._signal and self.processes.size == 1:
                raise KeyboardInterrupt
            self._signal = number

        is_main = threading.current_thread() is threading.main_thread()
        numbers = (signal.SIGINT, signal.SIGTERM) if is_main else ()
        earlier = {number: signal.signal(number, catch) for number in numbers}
        try:
            yield
        finally:
            for number, handler in earlier.items():
                signal.signal(number, handler)
