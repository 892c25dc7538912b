"""Conditions, forbidden combinations and dependent bounds, in every format's syntax."""
