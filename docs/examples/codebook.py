"""Compress a photograph with a codebook of 4 × 4 blocks, as the BIRCH paper does."""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import load_sample_image

import birch


def to_blocks(image):
    rows, columns = image.shape[0] // 4, image.shape[1] // 4
    return image.reshape(rows, 4, columns, 4).swapaxes(1, 2).reshape(-1, 16)


def to_image(blocks, shape):
    return blocks.reshape(shape[0] // 4, shape[1] // 4, 4, 4).swapaxes(1, 2).reshape(shape)


def main(n_words=256, step=1, path="codebook.png"):
    grey = load_sample_image("china.jpg")[::step, ::step].mean(axis=2)
    grey = grey[: grey.shape[0] // 4 * 4, : grey.shape[1] // 4 * 4]

    model = birch.Birch(n_clusters=n_words, refine_passes=3).fit(to_blocks(grey))
    words = model.cluster_centers_
    decibels = 10 * np.log10(255**2 * grey.size / model.inertia_)
    summary = f"{np.log2(n_words) / 16:.2f} bits a pixel, PSNR {decibels:.1f} dB"
    print(summary)

    side, by_brightness = 4 * int(np.sqrt(n_words)), words[words.mean(axis=1).argsort()]
    pictures = {
        "8 bits a pixel": grey,
        summary: to_image(words[model.labels_], grey.shape),
        f"The codebook: {n_words} blocks": to_image(by_brightness, (side, side)),
    }
    figure, axes = plt.subplots(
        1, 3, figsize=(12, 3.4), width_ratios=(3, 3, 2), layout="constrained"
    )
    for ax, (title, picture) in zip(axes, pictures.items(), strict=True):
        ax.imshow(picture, cmap="gray", vmin=0, vmax=255)
        ax.set_title(title)
        ax.set_axis_off()
    figure.savefig(path)
    return decibels


if __name__ == "__main__":
    main()
