"""What all node code builds on: files, programs, systemd, jobs, secrets and the run's lock."""
