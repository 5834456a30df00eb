"""A record of each request, and the metrics that sum the records up for operators."""
