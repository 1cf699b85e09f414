"""The scoring library: PMML, tables, scoring, reports and training. No Kafka, SQL or logging."""
