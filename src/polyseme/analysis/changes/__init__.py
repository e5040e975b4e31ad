"""Which words are used differently in two or more periods, and how."""
