"""Pure functions that decide where a suggestion ends, and what it must not repeat."""
