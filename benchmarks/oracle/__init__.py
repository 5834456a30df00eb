"""The parts of benchmarks/endings.py: real files, holes cut in them, and their replay."""
