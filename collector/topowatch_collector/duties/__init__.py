"""The jobs of the fleet pass, one to a file."""
