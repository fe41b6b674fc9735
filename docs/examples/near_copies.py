"""Find near copies among the paragraphs of SciPy's and scikit-learn's docstrings.

The vectors come from latent semantic analysis, which needs no download. Those of any embedding
model work the same way.
"""

import textwrap

import matplotlib.pyplot as plt
import numpy as np
from corpus import docstrings
from sklearn.decomposition import TruncatedSVD
from sklearn.feature_extraction.text import TfidfVectorizer

import birch


def paragraphs(packages):
    """Yield those that are mostly prose."""
    for docstring in docstrings(packages):
        for paragraph in docstring.split("\n\n"):
            words = paragraph.split()
            is_prose = sum(word.isalpha() for word in words) > 0.7 * len(words)
            if len(words) >= 12 and is_prose and ">>>" not in words and "---" not in paragraph:
                yield " ".join(words)


def main(packages=("scipy", "sklearn"), n_shown=12, path="near_copies.png"):
    texts = np.array(list(paragraphs(packages)), dtype=object)
    words = TfidfVectorizer(min_df=2, stop_words="english", sublinear_tf=True).fit_transform(texts)
    X = TruncatedSVD(256, random_state=0).fit_transform(words)
    texts, X = texts[X.any(axis=1)], X[X.any(axis=1)]  # a row of zeros has no direction

    model = birch.Birch(n_clusters=None, metric="cosine", threshold=0.05).fit(X)
    groups, kept = model.members(X), model.representatives(X)
    summary = f"{len(texts):,} paragraphs make {len(kept):,} groups"
    print(summary)

    largest = np.argsort([-len(group) for group in groups])[:n_shown]
    sizes = [len(groups[group]) for group in largest]
    n_wordings = [len(set(texts[groups[group]])) for group in largest]
    names = [textwrap.shorten(text, 85, placeholder=" …") for text in texts[kept[largest]]]
    figure, ax = plt.subplots(figsize=(10, 3.8), layout="constrained")
    ax.barh(range(n_shown), sizes, label="paragraphs")
    ax.barh(range(n_shown), n_wordings, height=0.4, label="different wordings among them")
    ax.set_yticks(range(n_shown), names, fontsize=8, parse_math=False)
    ax.set(title=f"{summary}. The largest:", ylim=(n_shown - 0.5, -0.5))
    ax.legend(loc="lower right")
    figure.savefig(path)
    print(f"wrote {path}")
    return sizes


if __name__ == "__main__":
    main()
