"""Show that a word's vector depends on its sentence: python demo.py MODEL."""

import sys

import numpy as np

import polyseme

SENTENCES = ["She sat on the bank of the river.", "The bank raised its rates."]


def main(model: str) -> None:
    elmo = polyseme.load(model)
    print(elmo)
    uses = []
    for sentence, layers in zip(SENTENCES, elmo.embed(SENTENCES), strict=True):
        print(f"  {sentence:36}{layers.shape}")
        position = [token.text for token in elmo.tokenize(sentence)].index("bank")
        uses.append(layers[:, position] / np.linalg.norm(layers[:, position], axis=1)[:, None])
    print('Cosine between the two uses of "bank" (layer 0 has no context):')
    for layer, cosine in enumerate((uses[0] * uses[1]).sum(axis=1)):
        print(f"  layer {layer}: {cosine:.3f}")


if __name__ == "__main__":
    main(sys.argv[1])
