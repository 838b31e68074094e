"""From prepared data to a calibrated model: sample, fit, blend, calibrate, decide."""
