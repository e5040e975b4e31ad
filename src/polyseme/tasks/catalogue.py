"""The tasks, by name."""

from polyseme.tasks.coref import Coref
from polyseme.tasks.entailment import Entailment
from polyseme.tasks.ner import Ner
from polyseme.tasks.qa import Qa
from polyseme.tasks.sentiment import Sentiment
from polyseme.tasks.srl import Srl
from polyseme.tasks.task import Task

TASKS: dict[str, Task] = {
    "ner": Ner(),
    "sentiment": Sentiment(),
    "entailment": Entailment(),
    "qa": Qa(),
    "srl": Srl(),
    "coref": Coref(),
}
