"""The scenarios and PCS files of ParamILS, SMAC and AClib."""
