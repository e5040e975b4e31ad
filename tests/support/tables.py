"""Small seeded tables with something to learn."""

import numpy as np
import pandas as pd

FILLER = "the parcel came on monday and it was what we had ordered for our shop"


def plants(n_rows=90):
    """Reeds are long, and moss is brown."""
    rng = np.random.default_rng(0)
    codes = np.arange(n_rows) % 3
    is_brown = rng.random(n_rows) < np.array([0.1, 0.9, 0.1])[codes]
    return pd.DataFrame(
        {
            "length": (rng.normal(5, 1, n_rows) + 3 * (codes == 2)).round(3),
            "width": (rng.normal(1200, 40, n_rows) + 30 * (codes == 0)).round(1),
            "colour": np.where(is_brown, "brown", "grün"),
            "kind": np.array(["fern", "moss", "reed"])[codes],
        }
    )


def notes(n_rows=60):
    """Complaints say "broken", and praise says "lovely"."""
    rng = np.random.default_rng(0)
    kinds = np.resize(["complaint", "praise"], n_rows)
    texts = [
        " ".join([*rng.choice(FILLER.split(), 5), "broken" if kind == "complaint" else "lovely"])
        for kind in kinds
    ]
    return pd.DataFrame({"kind": kinds, "text": texts})
