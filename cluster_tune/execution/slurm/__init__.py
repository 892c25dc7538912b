"""Workers on a SLURM cluster, and the signals of its time limits."""
