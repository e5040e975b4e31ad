"""The interfaces of older ELMo tools, as thin adapters. Import the one that you used."""
