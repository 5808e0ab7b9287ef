"""A module for each command. A command parses, calls the API and prints."""
