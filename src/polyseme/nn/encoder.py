"""From spellings to token vectors: the character CNN, its highways and the word table."""

import torch
from torch import Tensor, nn

from polyseme.arrays import Floats
from polyseme.checkpoint import Checkpoint
from polyseme.nn.kernels import Kernels
from polyseme.nn.tensors import Affine, to_array, to_parameter

_CHUNK_WORDS = 2048  # bounds the memory of every filter's response to every window


class TokenEncoder(nn.Module):
    def __init__(self, checkpoint: Checkpoint, *, use_kernels: bool) -> None:
        super().__init__()
        config, tensors = checkpoint.config, checkpoint.tensors
        self._use_kernels = use_kernels
        self._padding = checkpoint.speller().padding
        self._uses_tanh = config.cnn is not None and config.cnn.activation == "tanh"
        self._widest = max(width for width, _ in config.cnn.filters) if config.cnn else 0
        self.sparse_words = False  # whether the word table's gradient is a sparse tensor
        self.words = to_parameter(tensors["words"]) if config.word_dim else None
        self.characters = to_parameter(tensors["characters"]) if config.cnn else None
        self.filters = nn.ModuleList(map(_Filters, checkpoint.filters()))
        self.highways = nn.ModuleList(map(Affine, checkpoint.highways()))
        self.projection = (
            Affine(checkpoint.linear("projection")) if config.projects_tokens else None
        )

    def forward(self, characters: Tensor, word_ids: Tensor) -> Tensor:
        """(n_words, projection_dim), from the arrays of a `Speller`."""
        features = []
        if self.words is not None:
            features.append(nn.functional.embedding(word_ids, self.words, sparse=self.sparse_words))
        if self.characters is not None:
            x = self._convolve(self.characters, characters)
            x = x.tanh() if self._uses_tanh else x.relu()
            for highway in self.highways:
                transform, gate = highway(x).chunk(2, dim=1)
                x = x.to(gate.dtype).lerp(transform.relu(), gate.sigmoid())
            features.append(x)
        x = torch.cat(features, dim=1) if len(features) > 1 else features[0]
        vectors: Tensor = x if self.projection is None else self.projection(x)
        table = self.words if self.characters is None else self.characters
        return vectors.to(table)  # wide again, after autocast

    def _convolve(self, table: Tensor, characters: Tensor) -> Tensor:
        places = torch.arange(1, characters.shape[1] + 1, dtype=torch.int32, device=table.device)
        lengths = (places * (characters != self._padding)).amax(dim=1)
        # Past the first window that is all padding, every window is the same.
        characters = characters[:, : int(lengths.max()) + self._widest].contiguous()
        is_used = characters.flatten().bincount(minlength=len(table)) > 0
        table = table.index_select(0, is_used.nonzero()[:, 0])
        renumbered = (is_used.cumsum(0) - 1).int().index_select(0, characters.flatten())
        characters = renumbered.view_as(characters)
        kernels = Kernels.for_tensor(table) if self._use_kernels else None
        return torch.cat([group(table, characters, lengths, kernels) for group in self.filters], 1)

    def tensors(self) -> dict[str, Floats]:
        """The weights, named and shaped as in the container."""
        named: dict[str, Tensor] = {}
        for name, values in self.named_parameters():
            if name.startswith("highways."):
                _, layer, leaf = name.split(".")
                for part, half in zip(("transform", "gate"), values.chunk(2, dim=-1), strict=True):
                    named[f"highway.{layer}.{part}.{leaf}"] = half
            else:
                named[name] = values
        return {name: to_array(values) for name, values in named.items()}


class _Filters(nn.Module):
    """Filters of one width, each giving its response to a word's best window."""

    def __init__(self, linear: tuple[Floats, Floats]) -> None:
        super().__init__()
        self.weight, self.bias = map(to_parameter, linear)  # (width, character_dim, count)

    def forward(
        self, table: Tensor, characters: Tensor, lengths: Tensor, kernels: Kernels | None
    ) -> Tensor:
        width, dim, count = self.weight.shape
        if kernels and kernels.fit_filters(count):
            with torch.autocast("cpu", enabled=False):
                return kernels.best_responses(table @ self.weight, characters, lengths) + self.bias
        best = []
        for chunk in characters.split(_CHUNK_WORDS):
            windows = nn.functional.embedding(chunk, table).flatten(1).unfold(1, width * dim, dim)
            best.append((windows.contiguous() @ self.weight.flatten(0, 1)).max(dim=1).values)
        return torch.cat(best) + self.bias
