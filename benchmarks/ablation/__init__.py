"""Whether `ablate` finds the changes that matter, and at what price."""
