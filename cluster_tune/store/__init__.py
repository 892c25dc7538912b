"""A results folder: its manifest, summary, journal and Parquet tables."""
