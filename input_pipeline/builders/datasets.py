"""The TFDS builders. What differs in their files is in `layouts/`."""

from typing import Any, ClassVar

import numpy as np
import tensorflow_datasets as tfds

from input_pipeline.builders.base import PlannedBuilder, SpliceBuilder, VideoBuilder
from input_pipeline.builders.plan import Entry, Plan
from input_pipeline.faces.generated import samples_named
from input_pipeline.media.images import upright_size

_CASIA = """@inproceedings{dong2013casia,
  title = {{CASIA} Image Tampering Detection Evaluation Database},
  author = {Dong, Jing and Wang, Wei and Tan, Tieniu},
  booktitle = {IEEE China Summit and International Conference on Signal and Information Processing},
  year = {2013}
}
@article{pham2019hybrid,
  title = {Hybrid Image-Retrieval Method for Image-Splicing Validation},
  author = {Pham, Nam Thanh and Lee, Jong-Weon and Kwon, Goo-Rak and Park, Chun-Su},
  journal = {Symmetry},
  year = {2019}
}"""
_FFIW = """@inproceedings{zhou2021face,
  title = {Face Forensics in the Wild},
  author = {Zhou, Tianfei and Wang, Wenguan and Liang, Zhiyuan and Shen, Jianbing},
  booktitle = {IEEE/CVF Conference on Computer Vision and Pattern Recognition},
  year = {2021}
}"""


class FantasticReality(SpliceBuilder):
    DESCRIPTION = "Splices with masks and object classes, and the photos they were made from."
    HOMEPAGE = "https://github.com/vlkniaz/MAGritte"
    CITATION = """@inproceedings{kniaz2019point,
  title = {The Point Where Reality Meets Fantasy: Mixed Adversarial Generators for Image Splice Detection},
  author = {Kniaz, Vladimir V. and Knyaz, Vladimir A. and Remondino, Fabio},
  booktitle = {Advances in Neural Information Processing Systems},
  year = {2019}
}"""


class ModernToRetro(SpliceBuilder):
    DESCRIPTION = "Unpaired modern and old photographs, as two splits; the modern ones may have class maps."
    HOMEPAGE, CITATION = FantasticReality.HOMEPAGE, FantasticReality.CITATION
    SUPERVISED, KIND, COUNTED = ("image", "classes"), "photo", "names"


class Casia2(SpliceBuilder):
    DESCRIPTION = "The splices and authentic photos of CASIA v2, without its copy-moves."
    HOMEPAGE = "https://github.com/namtpham/casia2groundtruth"
    CITATION = _CASIA


class Casia1(SpliceBuilder):
    DESCRIPTION = "The splices and authentic photos of CASIA v1, without its copy-moves."
    HOMEPAGE = "https://github.com/namtpham/casia1groundtruth"
    CITATION = _CASIA


class Carvalho(SpliceBuilder):
    DESCRIPTION = "DSO-1: photos of people, some with a person added."
    HOMEPAGE = "https://recodbr.wordpress.com/code-n-data/#dso1_dsi1"
    CITATION = """@article{carvalho2013exposing,
  title = {Exposing Digital Image Forgeries by Illumination Color Classification},
  author = {de Carvalho, T. J. and Riess, C. and Angelopoulou, E. and Pedrini, H. and Rocha, A.},
  journal = {IEEE Transactions on Information Forensics and Security},
  year = {2013}
}"""


class Columbia(SpliceBuilder):
    DESCRIPTION = "Uncompressed photos from four cameras, and splices between them."
    HOMEPAGE = "https://www.ee.columbia.edu/ln/dvmm/downloads/authsplcuncmp/"
    CITATION = """@inproceedings{hsu2006detecting,
  title = {Detecting Image Splicing Using Geometry Invariants and Camera Characteristics Consistency},
  author = {Hsu, Yu-Feng and Chang, Shih-Fu},
  booktitle = {International Conference on Multimedia and Expo},
  year = {2006}
}"""


class RealisticTampering(SpliceBuilder):
    DESCRIPTION = "Uncompressed photos with objects inserted or removed by hand, and their originals."
    HOMEPAGE = "https://pkorus.pl/downloads/dataset-realistic-tampering"
    CITATION = """@article{korus2017multiscale,
  title = {Multi-scale Analysis Strategies in {PRNU}-based Tampering Localization},
  author = {Korus, Pawel and Huang, Jiwu},
  journal = {IEEE Transactions on Information Forensics and Security},
  year = {2017}
}"""


class GeneratedFaces(PlannedBuilder):
    DESCRIPTION = "Faces sampled from generators as they train, labelled by how far training had come."
    HOMEPAGE = "https://github.com/tfzhou/FFIW"
    CITATION = _FFIW
    RELEASE_NOTES: ClassVar = {"1.0.0": "The original image files, with the paper's labels."}
    SUPERVISED = "image", "label"

    def __init__(self, *, plan: Plan, **settings: Any) -> None:
        names = [plan.name_of(entry) for entries in plan.splits.values() for entry in entries]
        self._samples = {sample.name: sample for sample in samples_named(names)}
        super().__init__(plan=plan, **settings)

    def _features(self) -> dict[str, Any]:
        generators = tfds.features.ClassLabel(names=self._plan.class_names)
        return {
            "image": tfds.features.Image(),
            "generator": generators,
            "iteration": np.int64,
            "label": np.float32,
        }

    def _record(self, entry: Entry, tally: dict[str, Any]) -> dict[str, Any]:
        upright_size(entry.image)  # raises if it is damaged
        sample = self._samples[self._plan.name_of(entry)]
        labels = {key: getattr(sample, key) for key in ("generator", "iteration", "label")}
        return {"image": entry.image.read_bytes(), **labels}


class Ffiw(VideoBuilder):
    DESCRIPTION = "The face tracks of FFIW-10K: videos of several people, and copies with faces swapped."
    HOMEPAGE = "https://github.com/tfzhou/FFIW"
    CITATION = _FFIW


class Faceforensics(VideoBuilder):
    DESCRIPTION = "The face tracks of FaceForensics++, with all its manipulation methods."
    HOMEPAGE = "https://github.com/ondyari/FaceForensics"
    CITATION = """@inproceedings{roessler2019faceforensics,
  title = {Face{F}orensics++: Learning to Detect Manipulated Facial Images},
  author = {Rössler, A. and Cozzolino, D. and Verdoliva, L. and Riess, C. and Thies, J. and Nießner, M.},
  booktitle = {International Conference on Computer Vision},
  year = {2019}
}"""


_SPLICES = FantasticReality, Casia2, Casia1, Carvalho, Columbia, RealisticTampering
BUILDERS: dict[str, type[PlannedBuilder]] = {
    builder.name: builder for builder in (*_SPLICES, ModernToRetro, GeneratedFaces, Ffiw, Faceforensics)
}
