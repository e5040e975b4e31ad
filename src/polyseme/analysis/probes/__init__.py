"""The paper's probes: how much each layer knows of tags and of word senses."""
