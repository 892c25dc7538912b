"""Tuning problems made of others' measurements, which lie in a folder that the user names."""
