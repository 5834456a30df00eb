"""Starts, finds and stops servers on this machine."""
