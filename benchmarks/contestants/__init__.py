"""Each function takes a Case, and returns `Definitions` to run or else a function to time."""
