"""Statistical methods on arrays. They know nothing of results folders."""
