portable = ['options', 'pages', 'workspace', 'split', 'insert', 'routing', 'threshold', 'tidy', 'rebuild', 'budget', 'blocks', 'waiting', 'tree', 'structure']
vectorised = ['absorb']
