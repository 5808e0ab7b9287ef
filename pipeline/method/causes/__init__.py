"""Names and sizes the fault behind a failure alarm."""
