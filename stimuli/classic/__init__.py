"""Classic stimuli: for each, a function that draws it and a maker that arranges it in pairs."""
