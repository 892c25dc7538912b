"""Statistical methods on plain arrays. They know nothing of results folders."""
