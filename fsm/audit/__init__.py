"""Looking back at a stored run: its export, and its replay through today's workflow."""
