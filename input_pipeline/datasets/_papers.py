"""The citations that several sets share."""

from typing import Any

MAG: dict[str, Any] = {
    "homepage": "https://github.com/vlkniaz/MAGritte",
    "citation": """@inproceedings{kniaz2019point,
  title = {The Point Where Reality Meets Fantasy: Mixed Adversarial Generators for Image Splice Detection},
  author = {Kniaz, Vladimir V. and Knyaz, Vladimir A. and Remondino, Fabio},
  booktitle = {Advances in Neural Information Processing Systems},
  year = {2019}
}""",
}
FFIW: dict[str, Any] = {
    "homepage": "https://github.com/tfzhou/FFIW",
    "citation": """@inproceedings{zhou2021face,
  title = {Face Forensics in the Wild},
  author = {Zhou, Tianfei and Wang, Wenguan and Liang, Zhiyuan and Shen, Jianbing},
  booktitle = {IEEE/CVF Conference on Computer Vision and Pattern Recognition},
  year = {2021}
}""",
}
