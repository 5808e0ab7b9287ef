"""The verdict on a valve at one sample. Where several apply, the highest wins."""

HEALTHY, OUT_OF_RANGE, WARMING_UP, BAD_DATA, OFF, ALARM = range(6)
NAMES = ("healthy", "out-of-range", "warming-up", "bad-data", "off", "alarm")
