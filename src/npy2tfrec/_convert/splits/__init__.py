"""Deciding how a run divides its rows among splits, and which rule it leaves for later runs."""
