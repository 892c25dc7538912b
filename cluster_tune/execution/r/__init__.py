"""The bridge to the user's own `Rscript`, for the R code in irace's files."""
