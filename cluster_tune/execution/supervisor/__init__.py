"""The process that runs a slot's targets. It imports little, so that it starts quickly."""
