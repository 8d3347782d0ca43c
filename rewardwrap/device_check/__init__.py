"""`rewardwrap doctor --gpu`: compares a device's results with the CPU's, and times the device."""
