"""One module for each subcommand. Each imports what is slow only when it runs, so that --help stays quick."""
