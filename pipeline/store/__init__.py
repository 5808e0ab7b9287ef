"""One SQL database for all that is kept: SQLite in a folder, or PostgreSQL at a URL."""
