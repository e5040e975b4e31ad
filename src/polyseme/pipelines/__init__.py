"""Jobs that go from file to file."""
