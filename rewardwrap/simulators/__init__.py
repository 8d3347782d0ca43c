"""What particular simulators need: the two dm_env adapters, and MuJoCo rendering."""
