"""Turn the nodes' answers into reports: the plan, the status, the checks and the doctor's verdict."""
