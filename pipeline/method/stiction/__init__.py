"""Independent tests for stiction, each free of scale and offset, and their joint verdict."""
