"""Pure functions from a user's text to the token ids that a model sees."""
