"""The method: from readings to alarms."""
