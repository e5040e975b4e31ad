"""Defaults that the command line's help shows, so this module imports nothing."""

DEFAULT_MODEL = "base"  # a bundled entry of the catalogue
