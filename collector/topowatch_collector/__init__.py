"""Ingest, store, fleet comparison, metrics, API and pages."""
