"""The stack in Docker: what docker-compose.yaml is told, and how it is started."""
