"""Readers of unlabelled text: plain text, a table's column, CoNLL-U, FASTA and word lists."""
