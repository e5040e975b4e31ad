"""Entailment, or any label of two texts."""
