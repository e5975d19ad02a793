"""Installing cudrv as users would, into new environments outside the checkout. `make installs` runs this."""
