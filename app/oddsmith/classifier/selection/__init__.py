"""Model selection: what `auto` tries, and the inner folds that judge it and fit a calibration."""
