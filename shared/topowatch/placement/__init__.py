"""Where jobs run, and where they should."""
