"""The `scrapy nhsa` command. A subcommand's module is imported only when it is run."""
