"""The nearest of very many targets."""
