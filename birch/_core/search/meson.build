portable = ['assign']
vectorised = ['nearest']
