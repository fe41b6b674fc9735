portable = ['py_arrays', 'py_clusters', 'py_tree', 'c_trees', 'c_arrays']
vectorised = []
