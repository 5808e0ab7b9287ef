"""Models and checkpoints of format 1, converted to format 2. Nothing else knows the older form."""
