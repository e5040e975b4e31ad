"""The one loop that trains every model: steps, evaluation, checkpoints, resuming and progress."""

from polyseme.training.budget import Budget
from polyseme.training.folder import Record, RunFolder
from polyseme.training.hardware import Hardware, using_hardware
from polyseme.training.job import Job, Loss, Schedule
from polyseme.training.loop import Interrupted, Loop, OnRecord
from polyseme.training.snapshot import Snapshot
from polyseme.training.team import Team, joining_team

__all__ = [
    "Budget",
    "Hardware",
    "Interrupted",
    "Job",
    "Loop",
    "Loss",
    "OnRecord",
    "Record",
    "RunFolder",
    "Schedule",
    "Snapshot",
    "Team",
    "joining_team",
    "using_hardware",
]
