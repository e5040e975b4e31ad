"""The two ways to train: the paper's, and one tuned to learn the most in a given time."""

from dataclasses import dataclass
from typing import Literal

from polyseme.errors.arguments import argument, check_number


@dataclass(frozen=True, kw_only=True)
class Recipe:
    name: Literal["default", "paper"]
    batch_size: int  # rows of text that are read side by side
    unroll: int  # tokens of each row in a step; gradients stop at its edge
    vocabulary_size: int
    negatives: int
    learning_rate: float
    dropout: float
    first_dropout: float  # in the first pass over the corpus
    max_gradient_norm: float
    epochs: int  # where no limit is given

    def __post_init__(self) -> None:
        for name in ("batch_size", "unroll", "negatives"):
            check_number(argument(name), getattr(self, name), whole=True)
        check_number(argument("vocabulary_size"), self.vocabulary_size, least=4, whole=True)
        check_number(argument("learning_rate"), self.learning_rate, below=1e36)  # within float32
        check_number(argument("dropout"), self.dropout, least=0, below=1)

    @property
    def is_paper(self) -> bool:
        """The recipes also differ in optimiser, sampler and state."""
        return self.name == "paper"


@dataclass(frozen=True, kw_only=True)
class TrainingPlan:
    """What, with the corpus and the first weights, decides every step."""

    recipe: Recipe
    seed: int
    adapts: bool  # the weights were trained before
    has_new_softmax: bool
    distils: bool = False


RECIPES = {
    "default": Recipe(
        name="default",
        batch_size=48,
        unroll=48,
        vocabulary_size=30_000,
        negatives=1023,  # with the target, a round number of columns
        learning_rate=0.008,
        dropout=0.1,
        first_dropout=0.0,
        max_gradient_norm=1.0,
        epochs=1,
    ),
    "paper": Recipe(
        name="paper",
        batch_size=128,
        unroll=20,
        vocabulary_size=793_471,
        negatives=8192,
        learning_rate=0.2,
        dropout=0.1,
        first_dropout=0.1,
        max_gradient_norm=10.0,
        epochs=10,
    ),
}
