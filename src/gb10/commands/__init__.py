"""One module for each subcommand. Slow imports happen only when a command runs, so that --help stays quick."""
