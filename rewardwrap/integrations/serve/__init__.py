"""One encoder for many trainers: an HTTP front end, and model replicas on Ray Serve."""
