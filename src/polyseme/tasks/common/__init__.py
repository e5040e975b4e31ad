"""What every task shares, apart from its network. Nothing here imports PyTorch."""
