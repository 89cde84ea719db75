"""What every kind of data shares whose cases are rows of one width: all except ratings."""
