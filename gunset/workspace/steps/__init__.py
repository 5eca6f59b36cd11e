"""The steps of a build, and what each depends on."""
