"""What every route shares: strict requests, problem replies, lists and the docs."""
