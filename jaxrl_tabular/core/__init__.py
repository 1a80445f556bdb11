"""What every layer shares: pytrees, input checks, table access, random draws and long sums."""
