"""Teaches a model new operating ranges, and never a change in the valve."""
