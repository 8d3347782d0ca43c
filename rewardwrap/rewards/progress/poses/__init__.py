"""The pose route: reads the demos with the simulator, and then pays from its state."""
