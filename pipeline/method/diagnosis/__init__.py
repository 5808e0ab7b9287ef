"""From the residuals of a valve in alarm to a work order: what is wrong, how much, how soon."""
