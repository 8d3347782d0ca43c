"""One encoder for many trainers: an HTTP front that checks requests, and replicas on Ray Serve."""
