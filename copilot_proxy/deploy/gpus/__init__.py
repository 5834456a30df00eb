"""This machine's GPUs, and what fits on them."""
