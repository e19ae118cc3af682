"""The six alerts: `rules` judges, `watcher` sends, and a `ledger` prevents repeats."""
