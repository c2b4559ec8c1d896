"""One module for each command. `topowatch_cli.main` lists them."""
