"""The placement audit: what ran across sockets, and what would."""
