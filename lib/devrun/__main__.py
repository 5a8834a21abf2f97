from devrun.cli.main import entry

entry()
