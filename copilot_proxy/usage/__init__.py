"""Is it helping? Counts of the suggestions that were shown and accepted, and never their text."""
