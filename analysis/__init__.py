"""From session logs and tables to estimates, figures and pages."""
