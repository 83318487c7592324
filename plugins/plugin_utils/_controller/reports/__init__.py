"""Word what the nodes have said: the plan, the status, the checks and the doctor's verdict."""
