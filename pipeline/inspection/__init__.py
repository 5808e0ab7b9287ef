"""Looks at a history before any model is fitted: its tags, their meaning, and stiction."""
