"""A node as an SVG picture: its PCIe tree from left to right, and its direct links beside the GPUs."""
