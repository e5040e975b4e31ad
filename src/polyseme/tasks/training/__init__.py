"""Training a task model."""
