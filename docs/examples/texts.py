"""Find near copies among texts, and then the topics of what is left.

The texts are the paragraphs of SciPy's and scikit-learn's docstrings. Their vectors come from
latent semantic analysis, which needs no download; those of any embedding model work the same way.
"""

import ast
import textwrap
from importlib.util import find_spec
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from sklearn.decomposition import TruncatedSVD
from sklearn.feature_extraction.text import TfidfVectorizer

import birch

DOCUMENTED = (ast.Module, ast.ClassDef, ast.FunctionDef)


def paragraphs(package):
    for path in sorted(Path(find_spec(package).origin).parent.rglob("*.py")):
        nodes = [] if "tests" in path.parts else ast.walk(ast.parse(path.read_bytes()))
        for node in nodes:
            docstring = isinstance(node, DOCUMENTED) and ast.get_docstring(node)
            for paragraph in (docstring or "").split("\n\n"):
                words = paragraph.split()
                if len(words) >= 12 and sum(word.isalpha() for word in words) > 0.7 * len(words):
                    yield " ".join(words)


def main(packages=("scipy", "sklearn"), n_topics=12, path="texts.png"):
    texts = np.array([text for package in packages for text in paragraphs(package)], dtype=object)
    words = TfidfVectorizer(min_df=2, stop_words="english", sublinear_tf=True).fit_transform(texts)
    X = TruncatedSVD(256, random_state=0).fit_transform(words)
    texts, X = texts[X.any(axis=1)], X[X.any(axis=1)]  # a row of zeros has no direction

    copies = birch.Birch(n_clusters=None, metric="cosine", threshold=0.05).fit(X)
    groups = sorted(copies.members(X), key=len, reverse=True)
    kept = copies.representatives(X)
    print(f"{len(texts):,} paragraphs, of which {len(kept):,} are left without near copies")

    topics = birch.BirchKMeans(n_topics, metric="cosine", random_state=0).fit(X[kept])
    typical = topics.representatives(X[kept], n=3)
    for topic, nearest in enumerate(typical):
        print(
            f"topic {topic}:", *(textwrap.shorten(t, 95) for t in texts[kept[nearest]]), sep="\n  "
        )

    order = np.argsort(-topics.clusters_.weights)
    panels = {
        "The most copied paragraphs": [
            (texts[group[0]], len(group)) for group in groups[:n_topics]
        ],
        "Topics, each by its most typical paragraph": [
            (texts[kept[typical[topic][0]]], topics.clusters_.weights[topic]) for topic in order
        ],
    }
    figure, axes = plt.subplots(2, figsize=(10, 7), layout="constrained")
    for ax, (title, bars) in zip(axes, panels.items(), strict=True):
        ax.barh(range(len(bars)), [size for _, size in bars])
        labels = [textwrap.shorten(text, 90, placeholder=" …") for text, _ in bars]
        ax.set_yticks(range(len(bars)), labels, fontsize=8, parse_math=False)
        ax.set(title=title, xlabel="paragraphs", ylim=(len(bars) - 0.5, -0.5))
    figure.savefig(path)
    print(f"wrote {path}")
    return typical


if __name__ == "__main__":
    main()
