"""The sources of candidates. None of them runs the model."""
