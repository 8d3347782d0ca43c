"""Vector envs: gymnasium's, batched simulators, and worker processes."""
