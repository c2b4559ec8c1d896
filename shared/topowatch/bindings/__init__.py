"""The CPUs that Open MPI and srun bind ranks to: read from a log or predicted, and judged."""
