"""What each wrapper and reward costs on each path, around an env that does next to nothing."""
