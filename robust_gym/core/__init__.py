"""What every package uses: checks, seeding, files, run folders and reading tables."""
