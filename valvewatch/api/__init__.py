"""The public functions, a module for each job. They join connectors, pipeline and sim."""
