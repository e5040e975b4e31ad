"""The peer in labelling.py: all-MiniLM-L6-v2 in PyTorch, with logistic regression.

As a script, it labels a sheet: python minilm.py IN.csv OUT.csv
"""

import sys
from functools import cache

import numpy as np

NAME = "sentence-transformers/all-MiniLM-L6-v2"
BATCH = 32  # as in sentence-transformers, which also sorts by length and cuts at 256 tokens


@cache
def load() -> tuple:
    from transformers import AutoModel, AutoTokenizer

    return AutoTokenizer.from_pretrained(NAME), AutoModel.from_pretrained(NAME).eval()


def encode(texts: list[str]) -> np.ndarray:
    import torch

    tokenizer, model = load()
    vectors = np.empty((len(texts), model.config.hidden_size), np.float32)
    order = np.argsort([len(text) for text in texts])
    for rows in np.split(order, range(BATCH, len(texts), BATCH)):
        batch = [texts[row] for row in rows]
        inputs = tokenizer(
            batch, padding=True, truncation=True, max_length=256, return_tensors="pt"
        )
        with torch.inference_mode():
            states = model(**inputs).last_hidden_state * inputs["attention_mask"][..., None]
            vectors[rows] = torch.nn.functional.normalize(states.sum(dim=1)).numpy()
    return vectors


def regression():
    """On vectors of unit length, the default C of 1 is too strong a penalty."""
    from sklearn.linear_model import LogisticRegression

    return LogisticRegression(C=10, max_iter=1000)


if __name__ == "__main__":
    import pandas as pd

    sheet = pd.read_csv(sys.argv[1])
    vectors, is_labelled = encode(sheet.text.tolist()), sheet.label.notna().to_numpy()
    classifier = regression().fit(vectors[is_labelled], sheet.label[is_labelled])
    sheet.assign(prediction=classifier.predict(vectors)).to_csv(sys.argv[2], index=False)
