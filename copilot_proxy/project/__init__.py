"""What the server knows of the project that a file belongs to."""
