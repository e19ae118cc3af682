"""Sites that run Hanweb's JCMS: pure parsers, and the two-phase spider built on them."""
