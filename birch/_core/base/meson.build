portable = ['runtime']
vectorised = []
