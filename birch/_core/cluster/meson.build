portable = ['dendrogram', 'lloyd', 'moments']
vectorised = ['linkage', 'swaps', 'hartigan', 'seeding', 'gaussians']
