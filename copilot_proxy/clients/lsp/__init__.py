"""`copilot-proxy lsp`: suggestions for any editor that speaks the protocol."""
