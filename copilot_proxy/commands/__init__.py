"""The commands that look after the server and its models. Each imports its own needs when run."""
