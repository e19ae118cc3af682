"""What every part needs: settings, errors and small helpers."""
