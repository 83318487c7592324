"""Read a node for the plan, `gb10 status`, check.yml and doctor.yml."""
