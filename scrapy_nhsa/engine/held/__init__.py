"""The requests that one worker holds, and the operations that it has yet to send."""
