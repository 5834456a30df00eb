"""`copilot-proxy bench --commits`: makes real commits again, by hand, in an editor."""
