"""Pure functions on text: where a suggestion ends, and what it must not repeat."""
