"""The built-in handlers, and each model API's wire format."""
