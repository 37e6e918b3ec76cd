"""The results page and the stimulus page. Neither makes any outside request."""
