from polyseme.data.formats import TABLE_FORMATS, detect_format, named_format
from polyseme.data.options import ReadOptions

TableOptions = ReadOptions


def table_format(path):
    found = named_format(path, ReadOptions())
    return found if found in TABLE_FORMATS else None


def is_prose(opening, names):
    return detect_format("-", ReadOptions(), opening, names) not in TABLE_FORMATS
