"""The fleet page: the views of the report, live from the store."""
