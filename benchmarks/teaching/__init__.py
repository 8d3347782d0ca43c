"""Does a reward teach? Agents trained on it, scored against agents trained on the true reward."""
