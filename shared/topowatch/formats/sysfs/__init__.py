"""A machine as the files under `sys/` and `proc/` describe it, live or saved."""
