"""Every key of every task, with the value that it takes when a config leaves it out.

Users' config files rely on these values, so a default never changes, and a new key's default keeps things as
they were. The keys without a comment are a recipe's, and the config that is named above them explains them.
"""

from collections.abc import Mapping
from typing import Any

Table = dict[str, Any]  # values by dotted key

_EVERY_TASK: Table = {
    "seed": 0,  # of the starting weights, and of the order and augmentation of the examples
    "num_steps": None,  # the run's length; if it is set, `epochs` is ignored
    "keep_checkpoints": 3,  # the newest ones stay
    "threads": 8,  # that make batches, unless processes do
    "processes": 0,  # that make batches if over 1; 0 is 1 on a CPU, and otherwise all cores but two
    "compute_dtype": "float32",  # or bfloat16; parameters and losses stay float32
    "profile_steps": 0,  # how many steps to profile, after the first two
    "data.start": "",  # a model to go on from, which also sets the keys that decide its scores
    "optimiser.weight_decay": 0.0,  # decoupled under Adam, and added to the gradient under SGD
    "optimiser.clip_norm": 0.0,  # the largest norm of a network's gradient; 0 is no limit
    "optimiser.warmup_steps": 0,  # over which the learning rate rises from 0
}

# Of every task of `magjax`. See configs/mag.py.
_MAGJAX: Table = {
    **_EVERY_TASK,
    "epochs": 400,
    "batch_size": None,
    "checkpoint_every": 2000,
    "log_every": 50,
    "validate_every": 2000,
    "data.validation_share": 0.05,  # of the files, which are held out
    "data.validation_examples": 16,  # how many held-out examples a validation scores
    "optimiser.learning_rate": 2e-4,
    "optimiser.beta1": 0.5,
    "optimiser.beta2": 0.999,
    "optimiser.decay_from": 0.5,
    "optimiser.average_decay": 0.0,  # over 0, a moving average of the weights is what predicts
}

_SEVERAL_SOURCES: Table = {
    "data.data_dir": "",  # where prepared data sets are kept; empty is TFDS's own folder
    "data.manifest": "",  # a CSV that lists the files
    "data.sources": (),  # several sources, each as KIND:PATH
    "data.weights": (),  # how often each of them is drawn
    "data.validation": "",  # a KIND:PATH to validate on, in place of what the sources hold out
}

_COMPOSITES: Table = {
    "data.photos": (),  # folders of any photos, from which splices are made on the fly
    "data.samples": False,  # use the photos that come with scikit-image and scikit-learn
    "data.annotations": "",  # a COCO file, whose objects are pasted
    "data.object_masks": (),  # folders of masks of objects to paste, in the order of `photos`
    "data.blending": "mixed",  # of a paste: rough, realistic, or mixed for both
}

_WHOLE_PHOTOS: Table = {
    "inference.sides": (0,),  # the short sides at which a photo is examined; 0 is `data.size`
    "inference.keep_shape": False,  # keep a photo's aspect, instead of stretching it to a square
    "inference.mirror": False,  # average with the mirror image's map
    "inference.smoothing": 0.0,  # blur the map by this share of the short side
}

_DETECTOR: Table = {
    "false_alarms": 0.05,  # the share of honest files that a finished run may flag; 0 does not calibrate it
}

_CRITIC: Table = {
    "discriminator.width": 64,
    "discriminator.norm": "instance",  # or layer, which keeps a picture's overall colour
}

# MAG's four networks and their losses. See configs/mag.py.
_UNET_WIDTHS = (64, 64, 128, 256, 512, 512, 512, 512, 512)
_MAG: Table = {
    **_CRITIC,
    "annotator.kind": "unet",
    "annotator.widths": _UNET_WIDTHS,
    "annotator.dropout": 0.5,
    "annotator.norm": "instance",  # of unet; or layer
    "annotator.rank": 16,  # of dinov2's adapters
    "annotator.dinov2_size": "small",  # or base
    "annotator.imagenet": True,  # whether mfcn starts from ImageNet's weights
    "retoucher.enabled": True,  # false trains the annotator without a retoucher
    "retoucher.widths": _UNET_WIDTHS,
    "retoucher.dropout": 0.5,
    "retoucher.guided": False,  # ours: it sees the mask, and can only recolour the splice and blur its border
    "loss.supervised": "balanced_l1",
    "loss.mask": 0.6,
    "loss.edge": 0.24,
    "loss.each_class": 0.24,
    "loss.on_retouched": 1.0,
    "loss.on_spliced": 1.0,
    "loss.on_authentic": 1.0,
    "loss.fool_annotation_critic": 1.0,
    "loss.fool_annotator": 10.0,
    "loss.semantic": 10.0,
    "loss.reconstruction": 10.0,
    "loss.fool_image_critic": 0.1,
    "loss.hiding": "l1",  # the form of `fool_annotator`: the paper's l1, or our cross_entropy
    "loss.image": 0.0,  # ours: on whether a picture has any splice
    "loss.structure": 0.0,  # ours: the retouched image keeps its input's local brightness pattern
    "loss.palette": 0.0,  # ours: the retouched image takes on the authentic one's colours
}

_SPLICES: Table = {
    **_MAGJAX,
    **_MAG,
    **_SEVERAL_SOURCES,
    **_COMPOSITES,
    **_WHOLE_PHOTOS,
    **_DETECTOR,
    "data.dataset": "fantastic_reality",
    "data.source": "",
    "data.size": 512,
    "data.edge_width": 8,
    "data.max_classes": 10,
    "data.rescale": True,  # scale a labelled image to 286/256 of `size` before it is cropped
    "data.blank_spliced_classes": False,  # clear the class targets inside the splice
    "data.train_list": "",  # a file that names the data set's training images
    "data.test_list": "",  # and one that names its test images
    "data.copy_moves": False,  # take the data set's copy-moves as well as its splices
    "data.images": "",  # a folder of spliced images, in place of a data set
    "data.masks": "",  # the folder of their masks
    "data.authentic": "",  # a folder of untouched images
    "data.mask_rule": "",  # what marks the splice in a mask; empty works it out
    "data.calibration_files": 200,  # the most authentic photos that are held out to calibrate on
    "data.turned_share": 0.0,  # of examples, which get a quarter turn
    "data.varied_share": 0.0,  # of labelled images, which are cropped at random and processed like composites
    "data.untouched_share": 0.0,  # of composites, which get no splice
    "data.edit_share": 0.0,  # of splices, which are a new background, a seamless paste or an erasure
    "data.in_place_share": 0.0,  # of splices, which are a part of the host with another history
    "data.shallow_share": 0.0,  # of hosts, whose background is put out of focus
    "data.caption_share": 0.0,  # of composites, which get text or a badge
    "data.web_share": 0.0,  # of composites, which are saved as WebP or AVIF
    "data.teacher": "",  # a model to distil, if the annotator has no adversary
    "loss.teacher": 1.0,  # ours: on the difference from that model's maps
}

# See configs/mantra.py.
_MANTRA: Table = {
    **_MAGJAX,
    **_COMPOSITES,
    **_WHOLE_PHOTOS,
    **_DETECTOR,
    "micro_batch_size": 0,  # the most examples that a device holds at once; 0 is as many as suit it
    "first_stage_share": 0.4,
    "data.size": 256,
    "data.enhanced_share": 0.25,
    "data.max_classes": 0,  # must be 0, as it learns no classes
    "annotator.kind": "mantra",  # must be mantra
    "annotator.mask_only": True,  # it predicts no edge and no classes
    "annotator.trace_widths": (32, 64, 64, 128, 128, 128, 256, 256, 256, 256, 256, 256),
    "annotator.pool": 1,  # the head works on features that are shrunk by this factor
    "annotator.anomaly_width": 64,
    "annotator.windows": (7, 15, 31),
    "annotator.lstm_width": 8,
    "annotator.head_kernel": 7,
    "loss.supervised": "balanced_cross_entropy",
    "inference.keep_shape": True,
}

# See configs/lsc.py.
_LSC: Table = {
    **_MAGJAX,
    **_DETECTOR,
    "data.photos": (),
    "data.samples": False,  # use the photos that come with scikit-image and scikit-learn
    "data.size": 128,
    "data.group": 16,  # photos in an example, each with two patches
    "data.exif": True,  # false trains only the "same image" variant
    "data.tag_share": 0.125,  # of the photos, in which an EXIF tag must recur to be learnt
    "data.validation_examples": 8,
    "network.depth": 50,
    "network.stages": 4,  # of the ResNet's four, which are kept
    "network.imagenet": True,  # start from ImageNet's weights
    "network.embedding": 4096,
    "network.widths": (4096, 2048, 1024),
    "network.attributes": 83,
    "network.verdict_width": 512,
    "loss.attributes": 1.0,  # on which attributes two patches share
    "loss.same_photo": 1.0,  # on whether they are of one photo
    "inference.longest_side": 1600,  # a larger photo is shrunk to this
    "inference.patches": 20,  # along the longer side
    "inference.anchors": 64,  # the patches that every other one is compared with
}

_TRANSLATION: Table = {
    **_MAGJAX,
    **_CRITIC,
    "translator.kind": "mag",  # or cyclegan, unit, aggan, or a plug-in's, which trains as cyclegan does
    "data.modern": "",  # a folder of photos to translate
    "data.retro": "",  # a folder of photos in the style to reach
    "data.class_maps": "",  # a folder of the modern photos' class maps
    "data.annotations": "",  # or a COCO file of their objects
    "data.data_dir": "",  # where the prepared photos are kept; empty is TFDS's own folder
    "data.size": 256,  # of a crop
    "data.max_classes": 0,  # how many classes are learnt
}

# The further keys of translation, by `translator.kind`. The config of that name explains them.
_TWO_WAY: Table = {"generator.width": 64, "generator.blocks": 9, "loss.fool": 1.0, "loss.cycle": 10.0}
_TRANSLATORS: dict[str, Table] = {
    "mag": {  # configs/modern_to_retro.py
        **_MAG,
        "data.size": 512,
        "data.max_classes": 10,
        "loss.supervised": "cross_entropy_dice",
        "loss.mask": 0.0,
        "loss.edge": 0.0,
        "loss.on_authentic": 0.0,
        "loss.fool_annotation_critic": 0.0,
        "loss.fool_annotator": 0.0,
        "loss.reconstruction": 1.0,
        "loss.fool_image_critic": 1.0,
    },
    "cyclegan": {**_TWO_WAY, "pool_size": 50, "loss.identity": 5.0},
    "aggan": {
        **_TWO_WAY,
        "pool_size": 50,
        "generator.width": 32,
        "attention.epochs": 30,
        "attention.threshold": 0.1,
    },
    "unit": {
        **_TWO_WAY,
        "generator.blocks": 4,
        "generator.same_start": False,  # ours: both directions start alike, which suits a short run
        "discriminator.scales": 3,
        "loss.reconstruction": 10.0,
        "loss.kl": 0.01,
        "loss.cycle_kl": 0.01,
    },
}

# Of both tasks of `qnetjax`.
_QNETJAX: Table = {
    **_EVERY_TASK,
    "micro_batch_size": 0,  # the most examples that a device holds at once; 0 is as many as suit it
    "checkpoint_every": 200,
    "log_every": 10,
    "validate_every": 200,
    "data.source": "",
    "data.size": 224,
    "optimiser.learning_rate": 1e-4,
    "optimiser.momentum": 0.9,
    "optimiser.decay_from": 1.0,  # the share of the run after which the learning rate falls to 0
}

# See configs/qnet.py.
_QUALITY: Table = {
    **_QNETJAX,
    "epochs": 30,
    "batch_size": 128,
    "threshold": 0.6,
    "data.data_dir": "",  # where the prepared faces are kept; empty is TFDS's own folder
    "data.samples": False,  # use damaged copies of a portrait that comes with scikit-image
    "data.real": (),  # ours: folders of real faces, which are added with their self-blends
    "data.faceless": (),  # ours: folders of other photos, whose crops get the label 0 if they show no face
    "data.left_out": "",  # a generator that is kept out of training, and validated on
    "data.vgg16": "",  # a file of ImageNet weights, in place of the hub's
    "data.detail": 0,  # a size that every face passes through; 0 is none
    "data.varied_share": 0.0,  # of faces, which get another framing, colour, focus and compression
    "data.damaged_share": 0.0,  # of faces, which are shrunk, warped or blotched, and get a lower label
    "data.flawed_share": 0.0,  # of faces, real ones too, which are pixelated, softened or removed
    "data.views": 1,  # with dinov2, how many versions of each face are encoded
    "data.validation_examples": 128,  # how many held-out faces a validation scores
    "qnet.backbone": "vgg16",
    "qnet.imagenet": True,
    "qnet.blocks": 12,  # of dinov2, which is cut after so many: 3, 6, 9 or 12
    "qnet.head_width": 1024,
    "loss.domain": 1.0,
    "loss.reversal": 1.0,
    "loss.ranking": 0.0,  # ours: on the order of one generator's faces within a micro-batch
    "optimiser.kind": "sgd",
}

# See configs/ffiw.py.
_VIDEO: Table = {
    **_QNETJAX,
    **_SEVERAL_SOURCES,
    **_DETECTOR,
    "epochs": 20,
    "batch_size": 32,
    "crowd_discount": 0.0,  # at 1, a video has its tracks' mean odds and not the highest
    "skim": False,  # ours: a model of single faces sees only some frames where a video is steady
    "data.dataset": "ffiw",
    "data.tracks": 6,
    "data.frames": 8,
    "data.rate": 5,
    "data.segments": False,  # draw the frames from equal parts of a track, and not in a row
    "data.margin": 1.3,  # a crop's side over the face's
    "data.face_model": "",  # the face finder: a YuNet file, or cascade
    "data.validation_share": 0.1,  # of the files, which are held out
    "data.validation_examples": 64,  # how many held-out bags a validation scores
    "data.videos": "",  # a folder with real/ and fake/, in place of a data set
    "data.crops": "",  # the same, if each file is one face already
    "data.real": (),  # folders of real faces, which are self-blended
    "data.mixed": True,  # self-blends come as bags with at most one blend, and not as a face and its blend
    "data.paired": False,  # a source's own fakes come beside their originals
    "data.codecs": False,  # such pairs also pass through WebP, AVIF, H.264 and H.265
    "data.webm": False,  # and, beside those, through VP8 and VP9
    "data.varied_share": 0.0,  # of a labelled video's tracks, which are shifted and recoloured
    "data.warped": False,  # train on FWA's fakes, which are made of the real faces
    "data.pretrained": "",  # a file of published weights, for an encoder that cannot download them
    "data.frozen_encoder": "",  # a model whose encoder is taken and frozen, under a new aggregator
    "data.teacher": "",  # a model to distil, which takes faces of the same size
    "data.encoded_bags": 0,  # how many bags go through that encoder; 0 is one a video
    "encoder.kind": "resnet50",
    "encoder.imagenet": True,
    "encoder.rank": 16,  # of dinov2's adapters
    "encoder.dinov2_size": "small",  # or base
    "encoder.tuned_norms": False,  # dinov2's layer norms are trained too
    "encoder.unit_length": False,  # dinov2's features all have one length
    "encoder.blocks": 0,  # cut the encoder after this block or stage; 0 keeps all
    "encoder.narrowing": 1,  # divides the widths of Xception, C3D and I3D
    "aggregator.kind": "paper",
    "aggregator.width": 512,
    "aggregator.over_windows": "mean",  # how a long track's windows are joined: mean or max
    "aggregator.without": "",  # leave short_term, long_term or attention out of the paper's aggregator
    "loss.video": 1.0,
    "loss.track": 0.0,  # on each track's own label, which the baselines use
    "loss.entropy": 0.001,
    "loss.alignment": 0.0,  # ours: draws together the features of tracks that have one label
    "loss.uniformity": 0.0,  # ours: spreads all tracks' features over the sphere
    "loss.teacher": 1.0,  # ours: on the difference from the scores of `data.teacher`
    "optimiser.kind": "adam",
    "optimiser.average_decay": 0.0,  # over 0, a moving average of the weights is what predicts
}

_BY_PROGRAM = {
    "magjax": {"splices": _SPLICES, "translation": _TRANSLATION, "mantra": _MANTRA, "lsc": _LSC},
    "qnetjax": {"quality": _QUALITY, "video": _VIDEO},
}
PROGRAMS = {task: program for program, tasks in _BY_PROGRAM.items() for task in tasks}


def defaults_for(config: Mapping[str, Any]) -> Table:
    """Returns the defaults of the config's task. There are none for a task that does not exist."""
    task = config["task"]
    if task not in PROGRAMS:
        return {}
    if task == "translation":
        kind = config.get("translator", {}).get("kind", "mag")
        return _TRANSLATION | _TRANSLATORS.get(kind, _TRANSLATORS["cyclegan"])
    return _BY_PROGRAM[PROGRAMS[task]][task]


def name_task(config: Any) -> None:
    """Sets `task`, and a translator's kind, where the config's sections show them and its keys do not."""
    by_section = {"qnet": "quality", "aggregator": "video", "annotator": "splices"}
    task = config.get("task") or next((task for section, task in by_section.items() if section in config), "")
    # A config that is rebuilt from another inherits that one's task and translator.
    if task in ("", "splices") and "retro" in config.get("data", ()):
        task = "translation"
    config["task"] = task
    two_way = task == "translation" and "generator" in config and "retoucher" not in config
    if two_way and config.get("translator", {}).get("kind", "mag") == "mag":
        config["translator"] = {"kind": "cyclegan"}
