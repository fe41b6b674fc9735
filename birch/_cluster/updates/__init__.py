"""Keep a model up to date while rows arrive: cheaply, steadily, and whoever is looking.

The model is a function of the rows alone, in three steps.

- At rare, fixed row counts the tree is clustered whether or not anyone asks. That *anchor* is held
  while the rows look as they did, unless it is truly bad. After a change it is at most a start.
- At frequent fixed counts, the *checkpoints*, it is clustered only if someone asks.
- The few rows since then, the *tail*, join their clusters, unless they show that the model no
  longer fits.
"""
