"""`copilot-proxy lsp`: inline completion for any editor that speaks the protocol."""
