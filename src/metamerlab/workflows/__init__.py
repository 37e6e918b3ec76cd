"""Jobs that span the stages. Each imports a stage only when it needs it."""
