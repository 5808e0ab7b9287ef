"""The versions of each valve's model: which is in use, and what each is in plant terms."""
