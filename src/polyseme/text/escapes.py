"""The escapes of the Penn Treebank and OntoNotes. A biLM was trained on the plain signs."""

# These mean nothing else, so they are undone in running text too.
SIGNS = {
    **{"-LRB-": "(", "-RRB-": ")", "-LSB-": "[", "-RSB-": "]", "-LCB-": "{", "-RCB-": "}"},
    **{"-lrb-": "(", "-rrb-": ")", "-lsb-": "[", "-rsb-": "]", "-lcb-": "{", "-rcb-": "}"},
    **{"-LAB-": "<", "-RAB-": ">", "-AMP-": "&", "/.": ".", "/?": "?"},
}
_ESCAPES = SIGNS | {"``": '"', "''": '"', "`": "'", "/-": "-"}


def unescape(word: str) -> str:
    """The plain form of one token of a treebank."""
    return _ESCAPES.get(word, word).replace("\\/", "/").replace("\\*", "*")
