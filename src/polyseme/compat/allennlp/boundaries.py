"""Adding and removing the sentence markers of a padded batch."""

import torch
from torch import Tensor


def add_boundaries(
    tensor: Tensor, mask: Tensor, begin: Tensor, end: Tensor
) -> tuple[Tensor, Tensor]:
    """From (batch, time, width) to (batch, time + 2, width), and the new mask."""
    lengths = mask.sum(dim=1, keepdim=True)
    columns = torch.arange(tensor.shape[1] + 2, device=tensor.device)
    padded = torch.nn.functional.pad(tensor, (0, 0, 1, 1))
    padded = torch.where((columns == 0)[:, None], begin, padded)
    padded = torch.where((columns == lengths + 1)[..., None], end, padded)
    return padded, columns < lengths + 2


def remove_sentence_boundaries(tensor: Tensor, mask: Tensor) -> tuple[Tensor, Tensor]:
    """Remove each sentence's first and last position.

    Args:
        tensor: (batch, time + 2, dim).
        mask: (batch, time + 2), true at tokens and markers.

    Returns:
        The (batch, time, dim) tensor, zero at padding, and its mask.
    """
    columns = torch.arange(tensor.shape[1] - 2, device=tensor.device)
    is_token = columns < mask.sum(dim=1, keepdim=True) - 2
    return tensor[:, 1:-1].where(is_token[..., None], 0), is_token
