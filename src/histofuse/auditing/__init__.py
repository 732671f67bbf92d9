"""Faults in a data set that would spoil a result. Returns tables, and draws nothing."""
