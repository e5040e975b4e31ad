"""Distillation: training a biLM to predict what transformer encoders say of words and sentences."""
