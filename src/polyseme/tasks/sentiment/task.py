"""Sentiment, or any label of one text."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import ClassVar

from polyseme.data.annotations import trees
from polyseme.data.annotations.labelled import read_unlabelled
from polyseme.data.annotations.records import UNKNOWN_LAYOUT, Layout, Record, opening_lines
from polyseme.data.options import ReadOptions
from polyseme.files import StrPath, TextFile
from polyseme.metrics.spans import Span
from polyseme.tasks.common.classification import Classification
from polyseme.tasks.common.config import InputShape
from polyseme.tasks.common.example import Example
from polyseme.tasks.common.task import Size


class _TreeLabel(str):
    """A sentence's label, with those of its phrases."""

    phrases: Sequence[Span]


class Sentiment(Classification):
    sizes: ClassVar[Mapping[str, Size]] = {
        "default": Size(
            inputs=InputShape(word_dim=128),
            layers={"hidden_dim": 96, "maxout_dims": [128], "pool_size": 2},
            dropout=0.4,
            elmo_dropout=0.4,
            penalty=0.001,
            batch_size=100,
            learning_rate=0.002,
            epochs=4,
        ),
        "paper": Size(
            inputs=InputShape(word_dim=300),
            layers={"hidden_dim": 300, "maxout_dims": [1200, 600], "pool_size": 4},
            dropout=0.5,
            elmo_dropout=0.5,
            penalty=0.001,
            batch_size=100,
            learning_rate=0.001,
            epochs=40,
        ),
    }

    def read(
        self,
        path: StrPath,
        options: ReadOptions,
        *,
        needs_label: bool,
        trained: Layout = UNKNOWN_LAYOUT,
    ) -> Iterator[Record]:
        first = "".join(opening_lines(path, options)[:1])
        # A remark in brackets looks like a tree of one word.
        has_trees = trees.OPENING.match(first) and (needs_label or first.count("(") > 2)
        if options.format == "trees" or (has_trees and not options.format):
            for line, tree in trees.read_trees(
                TextFile(path, encoding=options.encoding), str(path)
            ):
                label = _TreeLabel(tree.nodes[-1].label)
                label.phrases = tree.nodes
                yield Record((tree.words,), label, f"{path}:{line}")
        elif needs_label:
            yield from super().read(path, options, needs_label=True, trained=trained)
        else:
            yield from read_unlabelled(path, options, trained, keeps_tokens=False)

    def labels(self, example: Example) -> Mapping[str, str]:
        phrases = getattr(example.target, "phrases", ())
        return dict.fromkeys([str(example.target), *(p.label for p in phrases)], example.where)

    def training_instances(self, examples: Sequence[Example]) -> Iterable[Example]:
        """A tree gives each of its phrases that no earlier tree has."""
        seen = set()
        for example in examples:
            if not isinstance(example.target, _TreeLabel):
                yield from self.pieces(example)
                continue
            for start, stop, label in example.target.phrases:
                if (phrase := example.texts[0].cut(start, stop)).words not in seen:
                    seen.add(phrase.words)
                    yield from self.pieces(Example((phrase,), label, example.where))
