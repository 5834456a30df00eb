"""The page at /, and the calls that it makes."""
