"""What everything.py times: the table of cases, their inputs, and the programs that call the API and the peers."""
