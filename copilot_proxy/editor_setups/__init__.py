"""How to point each editor at a server, for `connect`, the banner and the playground."""
