"""The protocols and files of phones and other trackers: Live Link Face, iFacialMocap and VMC."""
