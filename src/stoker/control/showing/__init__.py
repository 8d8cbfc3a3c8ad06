"""Control's state, as the API's types. Nothing here changes it."""
