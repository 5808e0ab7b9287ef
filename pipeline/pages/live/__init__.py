"""What the fleet page shows, read from the store while monitors write to it."""
