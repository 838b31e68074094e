"""Free text as one number: the log-odds of a linear model on its hashed words."""
