"""ParamILS: its iterated local search, with the comparisons of BasicILS and FocusedILS."""
