"""The point of ELMo: a word's vector depends on its sentence, and its senses come apart."""

import numpy as np

import polyseme

WORD = "bank"
SENTENCES = [
    "They camped on the bank of the river.",
    "The bank raised its interest rates.",
    "Willows grow along the north bank of the stream.",
    "She asked the bank for a loan.",
    "The village lies on the left bank of the Danube.",
    "The central bank announced new rules for lenders.",
]


def in_two_groups(cosines: np.ndarray) -> np.ndarray:
    """Which side of the uses' first principal component each falls on."""
    centring = np.eye(len(cosines)) - 1 / len(cosines)
    component = np.linalg.eigh(centring @ cosines @ centring).eigenvectors[:, -1]
    return component * component[0] < 0


def main() -> None:
    elmo = polyseme.load()
    tokens = [[token.text for token in elmo.tokenize(sentence)] for sentence in SENTENCES]
    embedded = zip(tokens, elmo.embed(tokens), strict=True)
    uses = np.stack([layers[:, words.index(WORD)] for words, layers in embedded], axis=1)
    uses /= np.linalg.norm(uses, axis=2, keepdims=True)
    cosines = uses @ uses.swapaxes(1, 2)  # (layer, use, use)

    groups = in_two_groups(cosines[-1])
    print(f'The top layer puts these uses of "{WORD}" in two groups:')
    for group in (False, True):
        print("".join(f"\n    {sentence}" for sentence in np.array(SENTENCES)[groups == group]))

    together = groups[:, None] == groups
    others = ~np.eye(len(groups), dtype=bool)
    print("\nMean cosine    within a group   between groups")
    for layer, table in enumerate(cosines):
        within, between = table[together & others].mean(), table[~together].mean()
        note = "   (spelling alone)" if layer == 0 else ""
        print(f"    layer {layer}{within:18.2f}{between:17.2f}{note}")


if __name__ == "__main__":
    main()
