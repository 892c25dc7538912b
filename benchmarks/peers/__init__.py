"""The tuners against irace, SMAC3, Optuna and random search, at equal budgets."""
