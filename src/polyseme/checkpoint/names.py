"""What a model's name stands for, and how a saved file may record it."""

import os
from pathlib import Path
from urllib.parse import urlsplit

from polyseme.checkpoint.catalogue import CATALOGUE, Entry
from polyseme.checkpoint.layout import holds_model, local_path
from polyseme.defaults import DEFAULT_MODEL
from polyseme.files import StrPath


def catalogue_entry(model: StrPath | None) -> Entry | None:
    """The entry that a user means, if any.

    A file of the same name wins over the catalogue, and so does a folder that holds a model.
    Neither wins over the default, since the user didn't name that.
    """
    if model is None:
        return CATALOGUE[DEFAULT_MODEL]
    if not isinstance(model, str) or model.lower() not in CATALOGUE:
        return None
    local = local_path(model)
    return None if local and (local.is_file() or holds_model(local)) else CATALOGUE[model.lower()]


def is_url(name: str) -> bool:
    return name.lower().startswith(("http://", "https://"))


def is_remote(name: str) -> bool:
    return is_url(name) or name.startswith("hf:")


def absolute_name(model: StrPath | None) -> str:
    """A name for the same model from any working folder."""
    entry = catalogue_entry(model)
    return entry.name if entry else absolute_path(model or "")


def absolute_path(path: StrPath) -> str:
    """The absolute path of a local file. Anything else, such as a URL, is left as it is."""
    name = os.fspath(path)
    return os.path.abspath(os.path.expanduser(name)) if name and local_path(name) else name


def public_name(name: str) -> str:
    """An absolute name without what is private: the home folder, or a URL's password and query."""
    if is_url(name):
        parts = urlsplit(name)
        return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}"
    home = os.path.expanduser("~")
    for folder in (home, os.path.realpath(home)):
        if os.path.isabs(name) and Path(name).is_relative_to(folder):
            return ("~" / Path(name).relative_to(folder)).as_posix()
    return name
