"""The words and samples of the OpenAPI document, which /docs shows."""
