"""One parser for each format. A parser gives facts, never classes."""
