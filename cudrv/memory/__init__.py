"""Device and pinned memory as raw bytes."""
