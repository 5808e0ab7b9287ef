"""Where events, metrics and readings go. Import the module that you need: some need an extra."""
