"""The method: signals, relations and their curves, blocks, tests, condition, causes."""
