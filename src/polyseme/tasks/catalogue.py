"""The tasks, by name."""

from polyseme.tasks.entailment import Entailment
from polyseme.tasks.ner import Ner
from polyseme.tasks.sentiment import Sentiment
from polyseme.tasks.task import Task

TASKS: dict[str, Task] = {"ner": Ner(), "sentiment": Sentiment(), "entailment": Entailment()}
