"""Pools that are one machine elsewhere, reached over SSH. `place` puts the parts together.

A machine is `owned` or `rented`. An `arrival` connects (`ssh`), sets it up (`boot`) and starts its outpost (`housing`),
which gives a `Stay`. Over that, `calling` keeps a link to the outpost, on which `replicas` and `tasks` run their work.
"""
