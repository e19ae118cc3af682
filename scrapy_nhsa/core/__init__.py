"""What every part needs: settings, the connection to Redis, scripts and JSON."""
