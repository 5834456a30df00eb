"""Gets llama.cpp for the embedded engine. The installer imports it before any package exists."""
