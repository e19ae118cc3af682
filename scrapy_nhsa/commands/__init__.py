"""The `scrapy nhsa` command. Each subcommand is a module, imported only when it is run."""
