"""The `gunset annotate` commands: Label Studio joined to the store."""
