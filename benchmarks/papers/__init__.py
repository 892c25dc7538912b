"""The two papers' claims as effect sizes, and whether they hang on our readings of the papers."""
