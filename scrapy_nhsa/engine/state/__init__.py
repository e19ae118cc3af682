"""What the workers of a run share besides requests: arguments, attributes, cookies, stats."""
