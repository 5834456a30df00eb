"""`copilot-proxy doctor`: one module of checks for each thing that can be wrong."""
