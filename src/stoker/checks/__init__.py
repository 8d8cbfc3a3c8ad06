"""`stoker check`: its rules and their repairs. `running` is the start, and `project*` are for stoker.yaml."""
