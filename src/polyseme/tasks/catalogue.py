"""The tasks, by name."""

from typing import Literal

from polyseme.tasks.common.task import Task
from polyseme.tasks.coref.task import Coref
from polyseme.tasks.entailment.task import Entailment
from polyseme.tasks.ner.task import Ner
from polyseme.tasks.qa.task import Qa
from polyseme.tasks.sentiment.task import Sentiment
from polyseme.tasks.srl.task import Srl
from polyseme.tasks.tag.task import Tag

TaskName = Literal["ner", "tag", "sentiment", "entailment", "qa", "srl", "coref"]
TASKS: dict[str, Task] = {
    "ner": Ner(),
    "tag": Tag(),
    "sentiment": Sentiment(),
    "entailment": Entailment(),
    "qa": Qa(),
    "srl": Srl(),
    "coref": Coref(),
}
