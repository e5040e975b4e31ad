"""The PyTorch modules that the tasks' networks share."""
