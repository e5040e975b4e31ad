"""The same calls on AllenNLP and on our adapter. Run as a script, this is the real one's side."""

import sys
from pathlib import Path

import torch

WORDS = ["@@PADDING@@", "The", "play", "opens", ".", "Children", "naïve", "", "x" * 60, "<S>"]
# The batches shrink and grow, and their rows are not sorted by length.
BATCHES = [
    [[5, 2], [1, 2, 3, 4], [6], [7, 8, 9]],
    [[2, 2, 2], [1]],
    [[1], [], [3, 4], [6, 5, 8, 2, 4], [9], [7]],
]
CASES = {
    "frozen": {},
    "fixed mix": {"scalar_mix_parameters": [0.5, -1, 2], "requires_grad": True},
    "layer norm": {"do_layer_norm": True, "requires_grad": True},
    "boundaries": {"do_layer_norm": True, "keep_sentence_boundaries": True, "requires_grad": True},
    "cache": {"vocab_to_cache": WORDS, "requires_grad": True},
    "cache miss": {"vocab_to_cache": WORDS[:7], "requires_grad": True},
    "leading dimensions": {"do_layer_norm": True, "requires_grad": True},
    "leading dimensions, cache": {"vocab_to_cache": WORDS},
    "any ids": {"requires_grad": True},
    "token embedder": {"projection_dim": 5, "requires_grad": True},
}


def build(library, folder, case):
    """A user's model, with ELMo inside it."""
    files = str(folder / "options.json"), str(folder / "weights.hdf5")
    if case == "token embedder":
        elmo = library.ElmoTokenEmbedder(*files, dropout=0, **CASES[case])
        torch.manual_seed(0)
        elmo._projection.reset_parameters()
    else:
        elmo = library.Elmo(*files, 2, dropout=0, **CASES[case])
    if CASES[case].get("do_layer_norm"):
        # Normalised layers of equal weight pull alike, and their gradients cancel to rounding.
        for mix in elmo.scalar_mix_0, elmo.scalar_mix_1:
            mix.scalar_parameters[0].data += 1
    return torch.nn.ModuleDict({"inner": elmo})


def disturb(model, seed):
    """As training would, so that a state dict differs from the weights file."""
    generator = torch.Generator().manual_seed(seed)
    for name, parameter in model.named_parameters():
        learnt = parameter.data[1:] if "_word_embedding" in name else parameter.data  # not padding
        learnt += 0.02 * torch.randn(learnt.shape, generator=generator)
    return {name: values.clone() for name, values in model.state_dict().items()}


def observe(library, model, case):
    """Every output over the batches, and then every gradient."""
    elmo, seen, generator = model["inner"], {}, torch.Generator().manual_seed(0)
    getattr(elmo, "_elmo", elmo)._elmo_lstm._elmo_lstm.reset_states()
    model.zero_grad()
    for step, rows in enumerate(BATCHES):
        ids = library.batch_to_ids([[WORDS[index] for index in row] for row in rows])
        words = torch.tensor([row + [0] * (ids.shape[1] - len(row)) for row in rows])
        if case == "any ids":
            ids = torch.randint(250, 262, ids.shape, generator=generator) * (ids > 0)
        if case.startswith("leading") or case == "token embedder":
            ids, words = ids.unflatten(0, (2, -1)), words.unflatten(0, (2, -1))
        output = elmo(ids, words if "cache" in case else None)
        seen[f"ids {step}"], seen[f"output {step}"] = ids, output
        mixes = [output] if case == "token embedder" else output["elmo_representations"]
        errors = (mix - torch.randn(mix.shape, generator=generator) for mix in mixes)
        sum(error.square().mean() for error in errors).backward()
    bilm = getattr(elmo, "_elmo", elmo)._elmo_lstm
    seen["states"] = bilm._elmo_lstm._states
    seen["token vectors"] = bilm._token_embedder(ids.flatten(0, -3))
    return seen, {name: parameter.grad for name, parameter in model.named_parameters()}


def main(folder):
    import allennlp_shim  # noqa: F401
    from allennlp.modules import elmo as library
    from allennlp.modules.token_embedders import ElmoTokenEmbedder

    library.ElmoTokenEmbedder = ElmoTokenEmbedder
    results = {}
    for case, ours in torch.load("ours.pt").items():
        model = build(library, folder, case)
        as_published = observe(library, model, case)
        model.load_state_dict(ours)
        with_ours = observe(library, model, case)
        theirs = disturb(model, seed=2)
        results[case] = as_published, with_ours, theirs, observe(library, model, case)
    torch.save(results, "theirs.pt")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
