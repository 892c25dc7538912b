"""irace's scenarios, parameter files and configuration tables."""
