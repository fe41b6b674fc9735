portable = ['dendrogram', 'lloyd']
vectorised = ['linkage', 'swaps', 'seeding', 'gaussians']
