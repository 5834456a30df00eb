"""One module for each client's format, with its request and its reply."""
