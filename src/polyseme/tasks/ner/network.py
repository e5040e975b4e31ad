"""The tagger, over BIOUL tags."""

from polyseme.metrics.spans import tags_of
from polyseme.tasks.common.example import Example
from polyseme.tasks.ner.task import bioul_tags, follows_in_bioul
from polyseme.tasks.tag.network import Tagger


class EntityTagger(Tagger):
    tag_set = staticmethod(bioul_tags)
    may_follow = staticmethod(follows_in_bioul)

    @staticmethod
    def true_tags(instance: Example) -> list[str]:
        return tags_of(instance.target, instance.n_tokens, bioul=True)
