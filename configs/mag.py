"""python -m magjax.main --config=configs/mag.py --config.data.source=FantasticReality_v1

MAG (Kniaz et al. 2019) at its published size, for an accelerator. Each value is from the paper's supplement
("paper"), from the authors' code ("authors"), or our choice ("ours"). Every other key takes its default from
forensics_core/defaults.py, and can be set with --config.KEY=VALUE.

Other data: --config.data.photos=DIR, or --config.data.images=DIR --config.data.masks=DIR
"""

from ml_collections import ConfigDict

from forensics_core.config import with_defaults


def get_config() -> ConfigDict:
    widths = (64, 64, 128, 256, 512, 512, 512, 512, 512)  # paper: U-Net-UC's encoder, down to 1×1
    return with_defaults(
        {
            "task": "splices",  # ours: chooses the training step and the defaults
            "epochs": 400,  # paper
            "batch_size": None,  # paper: 1; unset, it is one image for each device
            "checkpoint_every": 2000,  # ours, in steps
            "validate_every": 2000,  # ours, in steps
            "log_every": 50,  # ours, in steps
            "data": {
                "dataset": "fantastic_reality",  # paper
                "source": "",  # ours: the folder of your download
                "size": 512,  # paper: the side of a crop
                "rescale": False,  # authors: crops are cut without rescaling, which keeps pixel traces
                "blank_spliced_classes": True,  # authors: class targets are blank inside the splice
                "max_classes": 10,  # ours: the most object classes, as in the paper's translation
                "edge_width": 8,  # ours: the pixels of the band around the splice's border
            },
            # G_A, which finds the splice.
            "annotator": {
                "kind": "unet",  # paper
                "widths": widths,  # paper
                "dropout": 0.5,  # authors
            },
            # G_R, which hides it.
            "retoucher": {
                "widths": widths,  # paper
                "dropout": 0.5,  # authors
            },
            # D_A and D_R.
            "discriminator": {"width": 64},  # authors: a 70×70 PatchGAN's first layer
            "loss": {
                # L_bal, which compares an annotation with the truth.
                "supervised": "balanced_l1",  # authors
                "mask": 0.6,  # authors
                "edge": 0.24,  # authors
                "each_class": 0.24,  # authors
                # The annotator's terms.
                "on_retouched": 1.0,  # authors (0 in their script): L_bal on the retouched image
                "on_spliced": 1.0,  # authors: L_bal on the spliced image
                "on_authentic": 1.0,  # authors: L_bal on the authentic image
                "fool_annotation_critic": 1.0,  # authors; 0 switches D_A off
                # The retoucher's terms.
                "fool_annotator": 10.0,  # authors: the retouched image is annotated as authentic
                "semantic": 10.0,  # authors: its objects keep their classes
                "reconstruction": 10.0,  # authors (1 in their script): L1 to the spliced image
                "fool_image_critic": 0.1,  # authors; 0 switches D_R off
            },
            # Adam, one for each network.
            "optimiser": {
                "learning_rate": 2e-4,  # paper
                "beta1": 0.5,  # authors
                "beta2": 0.999,  # authors
                "decay_from": 0.5,  # authors: the rate falls to 0 over the second half of the run
            },
        }
    )
