"""`copilot-proxy bench`: types real code against any completions server."""
