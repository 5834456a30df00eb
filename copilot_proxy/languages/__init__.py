"""What we know of programming languages."""
