"""`copilot-proxy setup`: from a few questions to `.env`."""
