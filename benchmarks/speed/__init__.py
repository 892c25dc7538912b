"""How full the machine stays, and what the client costs: `python -m benchmarks.speed`."""
