"""Writes the prompts of models that are trained for edits, and reads those that Zed sends."""
