"""The `topowatch` command: arguments in, rendering out."""
