"""Pure logic: the model of a node, its readers and the rules that judge it."""
