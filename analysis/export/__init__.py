"""Sessions in the forms that other programs read: tidy CSV and BIDS."""
