"""Effect models, which say how the other features follow a change."""
