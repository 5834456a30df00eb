"""Who goes first. Fairness, priority and preemption are decided here and nowhere else."""
