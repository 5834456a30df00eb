"""Counts the suggestions that were shown and accepted. Their text is never stored."""
