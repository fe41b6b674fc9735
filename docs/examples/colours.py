"""Find the main colours of a photograph, and draw it with those alone.

The photograph comes with scikit-learn: "china.jpg" by danielbuechele, CC BY 2.0.
"""

import time

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import load_sample_image

import birch


def main(n_colours=32, step=1, path="colours.png"):
    photo = load_sample_image("china.jpg")[::step, ::step]
    pixels = photo.reshape(-1, 3)

    model = birch.Birch(n_clusters=n_colours)
    start = time.perf_counter()
    labels = model.fit_predict(pixels)
    elapsed = time.perf_counter() - start

    palette = model.cluster_centers_.round().astype(np.uint8)
    shares = np.bincount(labels) / len(labels)
    order = np.argsort(-shares)
    print(f"{len(pixels):,} pixels in {elapsed * 1e3:.0f} ms, with {birch.VECTOR_LEVEL} kernels")
    print(model.tree_)
    print("the commonest colours:")
    for colour in order[:5]:
        print(f"  #{palette[colour].tobytes().hex()}  {shares[colour]:5.1%}")

    figure, axes = plt.subplot_mosaic(
        "AB;CC", figsize=(10, 4.1), height_ratios=(9, 1), layout="constrained"
    )
    axes["A"].imshow(photo)
    axes["A"].set_title(f"{len(np.unique(pixels, axis=0)):,} colours")
    axes["B"].imshow(palette[labels].reshape(photo.shape))
    axes["B"].set_title(f"{n_colours} colours")
    widths = shares[order]
    axes["C"].barh(0, widths, left=widths.cumsum() - widths, color=palette[order] / 255)
    axes["C"].set_xlim(0, 1)
    for ax in axes.values():
        ax.set_axis_off()
    figure.savefig(path)
    print(f"wrote {path}")
    return model


if __name__ == "__main__":
    main()
