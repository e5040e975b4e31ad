"""Sentiment, or any label of one text."""
