"""The one loop that trains every model: steps, evaluation, checkpoints, resuming and progress."""

from polyseme.training.budget import Budget
from polyseme.training.folder import Record, RunFolder
from polyseme.training.hardware import Hardware, using_hardware
from polyseme.training.job import Job, Loss, Schedule
from polyseme.training.loop import Loop, OnRecord
from polyseme.training.processes import ProcessGroup, joining_processes
from polyseme.training.snapshot import Snapshot

__all__ = [
    "Budget",
    "Hardware",
    "Job",
    "Loop",
    "Loss",
    "OnRecord",
    "ProcessGroup",
    "Record",
    "RunFolder",
    "Schedule",
    "Snapshot",
    "joining_processes",
    "using_hardware",
]
