"""The min-max loss: the largest squared error under a ridge penalty."""
