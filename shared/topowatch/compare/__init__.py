"""Comparing a node with its baseline or its cohort's norm, fact by fact and slot by slot."""
