"""The shape of a biLM. Each class raises ValueError for a value that makes no sense."""

from dataclasses import dataclass
from typing import Any, Literal, Self

from polyseme.files.limits import LARGEST_TENSOR, MOST_CHARACTERS, MOST_LAYERS
from polyseme.text import MARKERS


def check_count(name: str, value: object, least: int = 1, most: int = LARGEST_TENSOR) -> None:
    if type(value) is not int or value < least:
        raise ValueError(f"{name} must be a whole number of at least {least}, got {value!r}")
    if value > most:
        raise ValueError(f"{name} must be at most {most}, got {value}")


def check_flag(name: str, value: object) -> None:
    if not isinstance(value, bool):
        raise ValueError(f"{name} must be true or false, got {value!r}")


def _is_number(value: object) -> bool:
    """Finite, even as float32."""
    return isinstance(value, int | float) and not isinstance(value, bool) and abs(value) < 3e38


@dataclass(frozen=True, kw_only=True)
class CnnConfig:
    character_dim: int
    filters: tuple[tuple[int, int], ...]  # (width, count)
    n_highways: int
    activation: Literal["relu", "tanh"] = "relu"
    max_characters: int = 50  # in a word, with its two markers

    def __post_init__(self) -> None:
        check_count("character_dim", self.character_dim)
        check_count("n_highways", self.n_highways, 0, MOST_LAYERS)
        check_count("the number of filter groups", len(self.filters))
        if any(len(group) != 2 for group in self.filters):
            raise ValueError(f"filters must each be a width and a count, got {self.filters!r:.60}")
        for width, count in self.filters:
            check_count("a filter's width", width)
            check_count("a count of filters", count)
        widest = max(width for width, _ in self.filters)
        check_count("max_characters", self.max_characters, max(widest, 3), MOST_CHARACTERS)
        if self.activation not in ("relu", "tanh"):
            raise ValueError(f"activation must be relu or tanh, got {self.activation!r}")

    @property
    def n_filters(self) -> int:
        return sum(count for _, count in self.filters)


@dataclass(frozen=True, kw_only=True)
class LstmConfig:
    cell_dim: int
    projection_dim: int
    n_layers: int = 2
    has_projection: bool = True
    skip_connections: bool = True
    cell_clip: float | None = 3.0  # None turns clipping off
    projection_clip: float | None = 3.0
    # Added to the stored bias of the forget gate. It is kept apart because (b + 1) - 1 need not
    # be b in float32, and a converted model should keep every bit.
    forget_bias: float = 1.0

    def __post_init__(self) -> None:
        for name in ("cell_dim", "projection_dim"):
            check_count(name, getattr(self, name))
        check_count("n_layers", self.n_layers, 1, MOST_LAYERS)
        for name in ("has_projection", "skip_connections"):
            check_flag(name, getattr(self, name))
        for name in ("cell_clip", "projection_clip"):
            if (clip := getattr(self, name)) is not None and not (_is_number(clip) and clip > 0):
                raise ValueError(f"{name} must be a positive number or null, got {clip!r}")
        if not _is_number(self.forget_bias):
            raise ValueError(f"forget_bias must be a number, got {self.forget_bias!r}")
        if not self.has_projection and self.cell_dim != self.projection_dim:
            raise ValueError(
                f"without a projection, cell_dim ({self.cell_dim}) must equal "
                f"projection_dim ({self.projection_dim})"
            )


@dataclass(frozen=True, kw_only=True)
class Config:
    """A token's features are its word vector, then its CNN output; a model has one or both."""

    cnn: CnnConfig | None
    lstm: LstmConfig
    word_dim: int = 0  # 0 for no word table
    projects_tokens: bool = True  # otherwise the features are the token vector
    markers: tuple[str, ...] = MARKERS  # the model's own words for begin, end and unknown
    longest_word: int | None = None  # a word is cut to this before it is looked up in the table

    def __post_init__(self) -> None:
        if list(map(type, self.markers)) != [str] * 3:
            raise ValueError(f"markers must be three words, got {self.markers!r}")
        if self.longest_word is not None:
            check_count("longest_word", self.longest_word, 1, MOST_CHARACTERS)
        check_count("word_dim", self.word_dim, 0 if self.cnn else 1)
        check_flag("projects_tokens", self.projects_tokens)
        if not self.projects_tokens and self.feature_dim != self.lstm.projection_dim:
            raise ValueError(
                f"without a projection, a token's {self.feature_dim} features must equal "
                f"projection_dim ({self.lstm.projection_dim})"
            )

    @classmethod
    def from_dict(cls, fields: dict[str, Any]) -> Self:
        """The inverse of `dataclasses.asdict`, after a trip through JSON."""
        if (cnn := fields["cnn"]) is not None:
            cnn = CnnConfig(**{**cnn, "filters": tuple(map(tuple, cnn["filters"]))})
        lstm, markers = LstmConfig(**fields["lstm"]), tuple(fields.get("markers", MARKERS))
        return cls(**{**fields, "cnn": cnn, "lstm": lstm, "markers": markers})

    @property
    def feature_dim(self) -> int:
        return self.word_dim + (self.cnn.n_filters if self.cnn else 0)

    @property
    def dim(self) -> int:
        """The width of each output layer: forward, then backward."""
        return 2 * self.lstm.projection_dim
