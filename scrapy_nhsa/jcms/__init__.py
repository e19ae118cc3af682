"""Hanweb's JCMS as a profile of `sites`. It also keeps the public names of that spider's parts."""
