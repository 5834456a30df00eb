"""Our VS Code extension, built from editors/vscode into `extension/`, and its installer."""
