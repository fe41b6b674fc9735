portable = []
vectorised = ['limits', 'tables', 'partners', 'grouping']
