"""The compiled pass over each sample: tests every relation, and says when a valve has news."""
