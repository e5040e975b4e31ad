"""Seeded damage to a file, of the kinds that get past its outer checks."""

import io
import json
import re
import zipfile
from contextlib import suppress

ODD_TEXTS = (
    *("", " ", "\t", "\t\t", "\n", "\n\n", "\r", '"', '""', "'", ",", ";", "|", "\\", "#", ">"),
    *("(", ")", "*", "(V*", "*)", "(1", "1)", "-", "_", "[", "]", "{", "}", "<", "&", "B-", "O"),
    *("0", "1", "-1", "1.5", "1,5", "1-2", "1e999", "nan", "9" * 20, "9" * 5000, "²", "٣"),
    *("\xa0", "\x0c", "\x1c", "\x85", "\u2028", "\ufeff", "\0", "é", "好", "🍕", "\\ud800"),
    *("#begin document", "#end document", "-DOCSTART-", "text", "id"),
)
ODD_VALUES = (
    *(None, True, False, 0, 1, -1, 2, 0.5, 2**31, 10**30, 10**400, 1e300, float("nan")),
    *(float("inf"), "", " ", "a", "1", "../a", "\0", "\ud800", "a" * 300),
    *([], [[]], [1], [1, 1], ["a"], [None], [[1, 2, 3]], {}, {"a": 1}, [{}]),
)
_ODD_BYTES = (b"\0", b"\1", b"\x7f", b"\x80", b"\xff", b"\0" * 4, b"\xff" * 4, b"\xff" * 8)


def damage(content, rng):
    for _ in range(rng.choice([1, 1, 1, 2, 3, 6])):
        ways = [_change_bytes]
        if content.startswith(b"PK"):
            ways += [_change_member] * 3
        elif content[4:9] == b"\0\0\0\0{":
            ways += [_change_header] * 3
        elif b"\0" not in content[:100]:
            ways += [_change_word, _change_word, _change_lines]
            ways += [_change_json] * 6 * content.startswith((b"{", b"["))
        # Earlier damage may have left nothing for this kind to work on.
        with suppress(Exception):
            content = rng.choice(ways)(content, rng)
    return content


def _change_bytes(content, rng):
    """Most often near the start, where a binary file has its structure."""
    at = rng.randrange(rng.choice([len(content), min(len(content), 4000)]))
    start, rest, odd = content[:at], content[at:], rng.choice(_ODD_BYTES)
    flipped = bytes([rest[0] ^ 1 << rng.randrange(8)]) + rest[1:]
    in_place = [flipped, rng.randbytes(1) + rest[1:], odd + rest[len(odd) :]]
    size = rng.randint(1, 40)
    return start + rng.choice([*in_place * 3, b"", rest[size:], rest[:size] + rest])


def _change_word(content, rng):
    parts = re.split(rb"(\W)", content)
    at = rng.randrange(len(parts))
    old, new = parts[at], rng.choice([rng.choice(ODD_TEXTS).encode(), rng.choice(parts)])
    if rng.random() < 0.2:
        return b"".join(new if part == old and part else part for part in parts)
    parts[at] = rng.choice([new, old + new])
    return b"".join(parts)


def _change_lines(content, rng):
    lines = content.split(b"\n")
    start = rng.randrange(len(lines))
    stop = rng.choice([start, start + 1, len(lines)])
    lines[start:stop] = rng.choices(lines, k=rng.randrange(3))
    return b"\n".join(lines[rng.choice([0, 0, start]) :])


def _change_json(content, rng):
    lines = content.splitlines()
    at = rng.randrange(len(lines))
    lines[at] = json.dumps(_change_value(json.loads(lines[at]), rng)).encode()
    return b"\n".join(lines)


def _change_value(value, rng):
    if isinstance(value, str) and value.startswith("{"):
        return json.dumps(_change_value(json.loads(value), rng))
    if not (isinstance(value, list | dict) and value) or rng.random() < 0.1:
        return rng.choice(ODD_VALUES)
    key = rng.choice(list(value) if isinstance(value, dict) else range(len(value)))
    if "__metadata__" in value and rng.random() < 0.8:
        key = "__metadata__"
    if rng.random() < 0.1:
        del value[key]
    else:
        value[key] = _change_value(value[key], rng)
    return value


def _change_header(content, rng):
    end = 8 + int.from_bytes(content[:8], "little")
    header = _change_json(content[8:end], rng)
    return len(header).to_bytes(8, "little") + header + content[end:]


def _change_member(content, rng):
    with (
        zipfile.ZipFile(io.BytesIO(content)) as old,
        zipfile.ZipFile(to := io.BytesIO(), "w") as new,
    ):
        names = old.namelist()
        weights = [1 + 20 * bool(re.search(r"\.pkl|sheet1", name)) for name in names]
        (chosen,) = rng.choices(names, weights)
        for name in names:
            member = old.read(name)
            new.writestr(zipfile.ZipInfo(name), damage(member, rng) if name == chosen else member)
    return to.getvalue()
