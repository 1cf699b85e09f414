"""An operator's Kafka jobs: submitting, redriving and resuming."""
