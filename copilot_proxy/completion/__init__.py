"""Turns a request into jobs for the engine, and the engine's tokens into text for the user."""
