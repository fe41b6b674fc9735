"""Find the topics of SciPy's and scikit-learn's docstrings, from their sparse TF-IDF matrix."""

import matplotlib.pyplot as plt
import numpy as np
from corpus import docstrings
from sklearn.feature_extraction.text import TfidfVectorizer

import birch


def main(packages=("scipy", "sklearn"), n_topics=20, path="topics.png"):
    texts = sorted({text for text in docstrings(packages) if len(text.split()) >= 50})
    vectorizer = TfidfVectorizer(
        token_pattern=r"\b[a-z]{4,}\b", stop_words="english", min_df=2, max_df=0.1
    )
    X = vectorizer.fit_transform(texts)
    X = X[X.getnnz(axis=1) > 0]  # a row of zeros has no direction

    model = birch.Birch(n_clusters=n_topics, metric="cosine").fit(X)
    # A centre has a weight for each word, and the heaviest words name the topic.
    words = vectorizer.get_feature_names_out()[np.argsort(-model.cluster_centers_)[:, :5]]
    names, sizes = np.array([", ".join(row) for row in words]), np.bincount(model.labels_)
    order = np.argsort(-sizes)
    print(*(f"{sizes[topic]:5}  {names[topic]}" for topic in order), sep="\n")

    figure, ax = plt.subplots(figsize=(9, 5), layout="constrained")
    ax.barh(range(n_topics), sizes[order], tick_label=names[order])
    ax.set(title=f"{X.shape[0]:,} docstrings, in {X.shape[1]:,} words", xlabel="docstrings")
    ax.set_ylim(n_topics - 0.5, -0.5)
    figure.savefig(path)
    print(f"wrote {path}")
    return names.tolist()


if __name__ == "__main__":
    main()
