"""`gb10 bench`: ten tasks and a speed test for an OpenAI-compatible server, and the reports on them."""
