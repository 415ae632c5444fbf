"""Runs Faust agents over batches of Kafka records, with checkpoints and fencing."""
