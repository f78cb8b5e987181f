"""The method on Ray: Data jobs, Train with DeepSpeed, Serve, datasets and MLflow."""
