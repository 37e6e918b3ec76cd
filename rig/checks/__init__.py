"""What must hold before the first trial."""
