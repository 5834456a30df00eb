"""Programs that call a server, and know it by HTTP alone."""
