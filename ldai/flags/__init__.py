"""Where variations come from: LaunchDarkly or a local file, always through ldclient."""
