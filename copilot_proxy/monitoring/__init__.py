"""What operators see: a record of each request, and the metrics that sum them up."""
