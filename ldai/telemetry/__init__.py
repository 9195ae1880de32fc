"""LaunchDarkly events and OpenTelemetry spans and metrics."""
