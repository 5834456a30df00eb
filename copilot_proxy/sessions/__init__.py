"""What is kept for each editor between keystrokes, so that one request's work serves the next."""
