"""A solver's `--help`, from which `init` drafts a job."""
