"""The database, which is the only truth. One store serves SQLite and PostgreSQL."""
