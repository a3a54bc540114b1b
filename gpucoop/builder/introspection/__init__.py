"""What can be told about Python code without tracing it. Nothing here emits ops."""
