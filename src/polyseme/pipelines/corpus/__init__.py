"""Embedding a file, whole or in shards."""

from polyseme.pipelines.corpus.run import embed_corpus

__all__ = ["embed_corpus"]
