"""Where the money goes. Times are POSIX seconds, days and months are UTC's, and prices are for an hour."""
