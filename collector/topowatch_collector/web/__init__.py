"""HTTP: who may ask, the API, and the server."""
