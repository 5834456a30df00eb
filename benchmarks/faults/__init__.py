"""The soak's mixed-fault run."""
