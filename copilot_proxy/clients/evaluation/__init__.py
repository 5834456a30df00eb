"""`copilot-proxy eval`: scores any completions URL, as a client."""
