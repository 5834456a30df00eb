"""Addresses, ports and HTTP calls, for the server and its clients alike."""
