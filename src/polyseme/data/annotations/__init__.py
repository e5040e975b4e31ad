"""Readers of labelled text: entities, tags, roles, mentions, questions and senses."""
