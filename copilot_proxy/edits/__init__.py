"""The next edit: after the user changes code, the change that follows from it."""
